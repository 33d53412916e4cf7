#include "nvbandwidth/cuda/shared_library.hpp"

#include <dlfcn.h>

namespace nvbandwidth {

SharedLibrary::SharedLibrary(const char* name) : handle_(dlopen(name, RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) {
        const char* error = dlerror();
        loadError_ = error != nullptr ? error : name;
    }
}

void* SharedLibrary::address(const char* symbol) const {
    return handle_ != nullptr ? dlsym(handle_, symbol) : nullptr;
}

}  // namespace nvbandwidth
