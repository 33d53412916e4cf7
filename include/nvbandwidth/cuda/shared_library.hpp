#pragma once

#include <string>

namespace nvbandwidth {

// A library opened at run time. It stays loaded until exit, since NVIDIA's libraries leave threads behind.
class SharedLibrary {
public:
    explicit SharedLibrary(const char* name);

    [[nodiscard]] bool loaded() const { return handle_ != nullptr; }
    [[nodiscard]] const std::string& loadError() const { return loadError_; }

    // Null when the library or the function is missing.
    template <class Pointer>
    [[nodiscard]] Pointer find(const char* symbol) const {
        return reinterpret_cast<Pointer>(address(symbol));
    }

private:
    [[nodiscard]] void* address(const char* symbol) const;

    void* handle_;
    std::string loadError_;
};

}  // namespace nvbandwidth

// The symbol behind a name in NVIDIA's headers, which define cuMemAlloc as cuMemAlloc_v2 and so on.
#define NVBANDWIDTH_SYMBOL(function) NVBANDWIDTH_QUOTE(function)
#define NVBANDWIDTH_QUOTE(text) #text
