// The upcalls for a single rank's requests: names, events, logging and job control.
#include "lib/shepherd/pmix/pmix_host.h"

namespace rankd {
namespace {

WireupEngine::Done<> completion(pmix_op_cbfunc_t done, void* context) {
  return [=](const Result<>& result) {
    if (done != nullptr) done(status_of(result), context);
  };
}

pmix_status_t publish(const pmix_proc_t* proc, const pmix_info_t* infos, size_t count,
                      pmix_op_cbfunc_t done, void* context) {
  const InfoSpan all(infos, count);
  wire::RankRequest::Publish request;
  for (const pmix_info_t& info : all) {
    // The standard's own keys are directives.
    if (std::string_view(info.key).starts_with("pmix.")) continue;
    wire::Name& name = *request.add_names();
    name.set_key(info.key);
    name.set_value(pack_infos({&info, 1}));
    name.set_once(find_number(all, PMIX_PERSISTENCE) == PMIX_PERSIST_FIRST_READ);
  }
  return pmix_host->post([=, rank = Rank(proc->rank)](WireupEngine& engine) {
    engine.publish(rank, request, completion(done, context));
  });
}

void complete_lookup(pmix_lookup_cbfunc_t done, void* context,
                     const Result<std::vector<wire::Name>>& names) {
  std::vector<PmixInfo> values;
  std::vector<pmix_pdata_t> found;
  for (const wire::Name& name : names.value_or(std::vector<wire::Name>())) {
    PmixInfo& value = values.emplace_back(unpack_infos(name.value()));
    if (value.size() != 1) continue;
    pmix_pdata_t& entry = found.emplace_back();
    entry.proc = make_proc(name.publisher().name_space(), name.publisher().rank());
    name.key().copy(entry.key, PMIX_MAX_KEYLEN);
    entry.value = value.data()->value;
  }
  done(status_of(names), found.data(), found.size(), context);
}

pmix_status_t lookup(const pmix_proc_t* proc, char** keys, const pmix_info_t* infos, size_t count,
                     pmix_lookup_cbfunc_t done, void* context) {
  const InfoSpan directives(infos, count);
  wire::RankRequest::Lookup request;
  add_words(keys, *request.mutable_keys());
  // PMIX_WAIT is a flag, or a count of keys in which 0 means all.
  if (const pmix_value_t* wait = find_value(directives, PMIX_WAIT)) {
    const int64_t number = find_number(directives, PMIX_WAIT).value_or(0);
    const bool is_flag = wait->type == PMIX_BOOL || wait->type == PMIX_UNDEF;
    const bool all = is_flag ? number != 0 : number <= 0 || number > request.keys_size();
    request.set_wait_for(all ? request.keys_size() : number);
  }
  request.set_timeout_s(find_timeout(directives));
  return pmix_host->post([=, rank = Rank(proc->rank)](WireupEngine& engine) {
    engine.look_up(rank, request, std::bind_front(complete_lookup, done, context));
  });
}

pmix_status_t unpublish(const pmix_proc_t* proc, char** keys, const pmix_info_t* /*infos*/,
                        size_t /*count*/, pmix_op_cbfunc_t done, void* context) {
  wire::RankRequest::Unpublish request;
  add_words(keys, *request.mutable_keys());
  return pmix_host->post([=, rank = Rank(proc->rank)](WireupEngine& engine) {
    engine.unpublish(rank, request, completion(done, context));
  });
}

// The server also makes upcalls for its own events, even before it has a job.
bool is_local_rank(const pmix_proc_t& proc) {
  const WireupEngine* engine = pmix_host->engine;
  return engine != nullptr && engine->map().launch.name_space() == proc.nspace &&
         engine->map().local_rank(Rank(proc.rank));
}

pmix_status_t notify_event(pmix_status_t code, const pmix_proc_t* source, pmix_data_range_t range,
                           pmix_info_t* infos, size_t count, pmix_op_cbfunc_t /*done*/,
                           void* /*context*/) {
  // Forward only a local rank's events. The others are the server's own, or came from another node.
  if (!is_local_rank(*source) || code == PMIX_MODEL_DECLARED) return PMIX_OPERATION_SUCCEEDED;
  wire::RankRequest::Event event;
  event.set_code(code);
  event.set_range(range);
  event.set_info(pack_infos({infos, count}));
  pmix_host->post(
      [=, rank = Rank(source->rank)](WireupEngine& engine) { engine.notify(rank, event); });
  // OpenPMIx 4.2 frees the context when this returns, so it cannot be completed later.
  return PMIX_OPERATION_SUCCEEDED;
}

void log(const pmix_proc_t* proc, const pmix_info_t* data, size_t count,
         const pmix_info_t* /*directives*/, size_t /*directive_count*/, pmix_op_cbfunc_t done,
         void* context) {
  const std::optional<std::string> out = find_text({data, count}, PMIX_LOG_STDOUT);
  const std::optional<std::string> err = find_text({data, count}, PMIX_LOG_STDERR);
  pmix_host->loop.post([=, source = *proc] {
    const Rank rank(source.rank);
    const bool takes = (out || err) && is_local_rank(source);
    if (takes && out) pmix_host->engine->log(rank, v1::STREAM_STDOUT, *out);
    if (takes && err) pmix_host->engine->log(rank, v1::STREAM_STDERR, *err);
    if (done != nullptr) done(takes ? PMIX_SUCCESS : PMIX_ERR_NOT_SUPPORTED, context);
  });
}

// The server handles requests to remove a rank's files by itself, and makes this upcall for the
// rest.
pmix_status_t job_control(const pmix_proc_t* proc, const pmix_proc_t* targets, size_t count,
                          const pmix_info_t* infos, size_t info_count, pmix_info_cbfunc_t done,
                          void* context) {
  const int64_t signal = find_signal({infos, info_count});
  if (signal == 0) return PMIX_ERR_NOT_SUPPORTED;
  const ProcessSet ranks =
      count > 0 ? to_process_set({targets, count}) : ProcessSet{{proc->nspace, std::nullopt}};
  return pmix_host->post([=, rank = Rank(proc->rank)](WireupEngine& engine) {
    engine.signal(rank, ranks, static_cast<int>(signal), [=](const Result<>& sent) {
      complete_with_infos(done, context, status_of(sent), {});
    });
  });
}

}  // namespace

void add_request_upcalls(pmix_server_module_t& upcalls) {
  upcalls.publish = publish;
  upcalls.lookup = lookup;
  upcalls.unpublish = unpublish;
  upcalls.notify_event = notify_event;
  upcalls.log = log;
  upcalls.job_control = job_control;
}

}  // namespace rankd
