// A GPU with a context, the kernels and a stream, reached through nothing but the driver's own functions.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <vector>

#include "fatbin.hpp"
#include "kernel_params.hpp"
#include "nvbandwidth/cuda/driver.hpp"

namespace nvbandwidth::contract {

using Bytes = std::vector<unsigned char>;
inline constexpr std::size_t mebibyte = 1 << 20;

struct Shape {
    unsigned blocks = 1;
    unsigned threads = 1;
    unsigned repeats = 1;
};

template <class Value>
struct Pinned {
    Value* host;
    CUdeviceptr device;
};

class TestGpu {
public:
    explicit TestGpu(int ordinal = 0) {
        cuda.cuDeviceGet(&device, ordinal);
        cuda.cuDevicePrimaryCtxRetain(&context, device);
        later([this] { cuda.cuDevicePrimaryCtxRelease.attempt(device); });
        cuda.cuCtxSetCurrent(context);
        cuda.cuModuleLoadData(&module, kernels::fatbin());
        later([this] { cuda.cuModuleUnload.attempt(module); });
        stream = newStream();
    }

    ~TestGpu() {
        cuda.cuCtxSetCurrent.attempt(context);
        for (; !releases_.empty(); releases_.pop_back()) {
            releases_.back()();
        }
    }

    TestGpu(const TestGpu&) = delete;
    TestGpu& operator=(const TestGpu&) = delete;

    void later(std::function<void()> release) { releases_.push_back(std::move(release)); }

    [[nodiscard]] int attribute(CUdevice_attribute which) const {
        int value = 0;
        cuda.cuDeviceGetAttribute(&value, which, device);
        return value;
    }

    [[nodiscard]] bool hopperOrLater() const {
        return attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) >= 9;
    }

    CUstream newStream() {
        CUstream made = nullptr;
        cuda.cuStreamCreate(&made, CU_STREAM_NON_BLOCKING);
        later([this, made] { cuda.cuStreamDestroy.attempt(made); });
        return made;
    }

    CUevent newEvent(unsigned flags = CU_EVENT_DEFAULT) {
        CUevent made = nullptr;
        cuda.cuEventCreate(&made, flags);
        later([this, made] { cuda.cuEventDestroy.attempt(made); });
        return made;
    }

    CUdeviceptr allocate(std::size_t bytes) {
        CUdeviceptr address = 0;
        cuda.cuMemAlloc(&address, bytes);
        later([this, address] { cuda.cuMemFree.attempt(address); });
        return address;
    }

    // It starts as zeros.
    template <class Value = unsigned char>
    Pinned<Value> pin(std::size_t count = 1) {
        void* host = nullptr;
        cuda.cuMemHostAlloc(&host, count * sizeof(Value),
                            CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
        later([this, host] { cuda.cuMemFreeHost.attempt(host); });
        std::memset(host, 0, count * sizeof(Value));
        CUdeviceptr address = 0;
        cuda.cuMemHostGetDevicePointer(&address, host, 0);
        return {static_cast<Value*>(host), address};
    }

    [[nodiscard]] CUmemAllocationProp properties(CUmemAllocationHandleType type) const {
        return {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                .requestedHandleTypes = type,
                .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
    }

    [[nodiscard]] std::size_t granule() const {
        const CUmemAllocationProp plain = properties(CU_MEM_HANDLE_TYPE_NONE);
        std::size_t bytes = 0;
        cuda.cuMemGetAllocationGranularity(&bytes, &plain, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
        return bytes;
    }

    CUmemGenericAllocationHandle keep(CUmemGenericAllocationHandle handle) {
        later([this, handle] { cuda.cuMemRelease.attempt(handle); });
        return handle;
    }

    CUmemGenericAllocationHandle createGranule(const CUmemAllocationProp& wanted) {
        CUmemGenericAllocationHandle handle = 0;
        cuda.cuMemCreate(&handle, granule(), &wanted, 0);
        return keep(handle);
    }

    CUdeviceptr mapGranule(CUmemGenericAllocationHandle handle, bool grantAccess = true) {
        const std::size_t bytes = granule();
        CUdeviceptr address = 0;
        cuda.cuMemAddressReserve(&address, bytes, 0, 0, 0);
        later([this, address, bytes] { cuda.cuMemAddressFree.attempt(address, bytes); });
        cuda.cuMemMap(address, bytes, 0, handle, 0);
        later([this, address, bytes] { cuda.cuMemUnmap.attempt(address, bytes); });
        if (grantAccess) {
            const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device},
                                         CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
            cuda.cuMemSetAccess(address, bytes, &access, 1);
        }
        return address;
    }

    void write(CUdeviceptr address, const void* data, std::size_t bytes) {
        const auto staging = pin(bytes);
        std::memcpy(staging.host, data, bytes);
        cuda.cuMemcpyAsync(address, staging.device, bytes, stream);
        cuda.cuStreamSynchronize(stream);
    }

    void write(CUdeviceptr address, const Bytes& data) { write(address, data.data(), data.size()); }

    template <class Value>
    CUdeviceptr upload(const Value& value) {
        const CUdeviceptr address = allocate(sizeof value);
        write(address, &value, sizeof value);
        return address;
    }

    CUdeviceptr upload(const Bytes& data) {
        const CUdeviceptr address = allocate(data.size());
        write(address, data);
        return address;
    }

    template <class Value = unsigned char>
    std::vector<Value> read(CUdeviceptr address, std::size_t count = 1) {
        const auto staging = pin<Value>(count);
        cuda.cuMemcpyAsync(staging.device, address, count * sizeof(Value), stream);
        cuda.cuStreamSynchronize(stream);
        return {staging.host, staging.host + count};
    }

    // Asking for a kernel loads it, so this is not for use behind a closed gate.
    template <class Params>
    void launch(const char* kernel, const Shape& shape, Params params) {
        CUfunction function = nullptr;
        cuda.cuModuleGetFunction(&function, module, kernel);
        const CUlaunchConfig config{shape.blocks, shape.repeats, 1, shape.threads, 1, 1, 0, stream};
        void* pointer = &params;
        cuda.cuLaunchKernelEx(&config, function, &pointer, nullptr);
    }

    // Holds the stream until the host writes 1 to `opened`.
    volatile kernels::GateWords* closeGate(std::uint64_t timeoutNanoseconds = 20'000'000'000) {
        const auto words = pin<kernels::GateWords>();
        launch("holdGate", {}, kernels::GateParams{words.device, timeoutNanoseconds, 1});
        return words.host;
    }

    void await(CUevent event) const {
        CUresult status = CUDA_ERROR_NOT_READY;
        while (status == CUDA_ERROR_NOT_READY) {
            status = cuda.cuEventQuery.attempt(event);
        }
        cuda.cuEventQuery.check(status);
    }

    float milliseconds(const std::function<void()>& work) {
        CUevent start = newEvent();
        CUevent end = newEvent();
        cuda.cuEventRecord(start, stream);
        work();
        cuda.cuEventRecord(end, stream);
        await(end);
        float elapsed = 0;
        cuda.cuEventElapsedTime(&elapsed, start, end);
        return elapsed;
    }

    const Driver cuda;
    CUdevice device = 0;
    CUcontext context = nullptr;
    CUmodule module = nullptr;
    CUstream stream = nullptr;

private:
    std::vector<std::function<void()>> releases_;
};

// None is zero, and the period is prime, so a byte that is dropped or shifted shows.
inline Bytes pattern(std::size_t bytes, unsigned start = 0) {
    Bytes data(bytes);
    for (unsigned char& byte : data) {
        byte = static_cast<unsigned char>(start++ % 251 + 1);
    }
    return data;
}

}  // namespace nvbandwidth::contract
