// Replaces a static library of fmt 9. With fmt's header-only mode, every target would compile this
// code again, for about 5 s each.
#include <fmt/format-inl.h>

#include <locale>

// The templates that fmt's headers leave to its library, as far as narrow text needs them.
namespace fmt::detail {

template locale_ref::locale_ref(const std::locale&);
template std::locale locale_ref::get<std::locale>() const;
template char decimal_point_impl<char>(locale_ref);
template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template dragonbox::decimal_fp<float> dragonbox::to_decimal<float>(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal<double>(double) noexcept;

}  // namespace fmt::detail
