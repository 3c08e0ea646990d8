// Before main(), protobuf parses and indexes the descriptor of every .proto file, which takes a
// tenth of a short launch. It does the same on demand when reflection is first used, so programs
// that start with each job have the linker put this in the place of that call.

void skip_registration(void* /*runner*/, const void* /*table*/) asm("__wrap_" RANKD_REGISTRATION);
void skip_registration(void* /*runner*/, const void* /*table*/) {}
