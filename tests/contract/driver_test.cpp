// What the program relies on in a driver. These pass on the simulated one and on a real one.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <thread>

#include "test_gpu.hpp"

namespace nvbandwidth::contract {
namespace {

class DriverContract : public testing::Test {
protected:
    void expectSameMemory(CUdeviceptr written, CUdeviceptr read) {
        gpu.write(written, data);
        EXPECT_EQ(gpu.read(read, data.size()), data);
    }

    TestGpu gpu;
    const Driver& cuda = gpu.cuda;
    const Bytes data = pattern(5000);
};

TEST_F(DriverContract, APrimaryContextIsSharedAndServesAnyThread) {
    CUcontext again = nullptr;
    cuda.cuDevicePrimaryCtxRetain(&again, gpu.device);
    EXPECT_EQ(again, gpu.context);
    cuda.cuDevicePrimaryCtxRelease(gpu.device);

    CUdeviceptr address = 0;
    std::thread([&] {
        cuda.cuCtxSetCurrent(gpu.context);
        address = gpu.upload(data);
    }).join();
    EXPECT_EQ(gpu.read(address, data.size()), data);
}

TEST_F(DriverContract, RefusesWhatDoesNotExist) {
    int count = 0;
    cuda.cuDeviceGetCount(&count);
    CUdevice device = 0;
    EXPECT_EQ(cuda.cuDeviceGet.attempt(&device, count), CUDA_ERROR_INVALID_DEVICE);
    CUfunction function = nullptr;
    EXPECT_EQ(cuda.cuModuleGetFunction.attempt(&function, gpu.module, "absent"), CUDA_ERROR_NOT_FOUND);
    std::size_t free = 0;
    std::size_t total = 0;
    cuda.cuMemGetInfo(&free, &total);
    CUdeviceptr address = 0;
    EXPECT_EQ(cuda.cuMemAlloc.attempt(&address, 2 * total), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(DriverContract, RegisteredHostMemoryIsReachable) {
    void* host = mmap(nullptr, mebibyte, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT_NE(host, MAP_FAILED);
    constexpr unsigned flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
    cuda.cuMemHostRegister(host, mebibyte, flags);
    EXPECT_EQ(cuda.cuMemHostRegister.attempt(host, mebibyte, flags),
              CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    CUdeviceptr address = 0;
    cuda.cuMemHostGetDevicePointer(&address, host, 0);
    cuda.cuMemcpyAsync(address, gpu.upload(data), data.size(), gpu.stream);
    cuda.cuCtxSynchronize();
    EXPECT_EQ(std::memcmp(host, data.data(), data.size()), 0);
    cuda.cuMemHostUnregister(host);
    munmap(host, mebibyte);
}

TEST_F(DriverContract, AnImportedDescriptorMapsTheSameMemory) {
    constexpr auto type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    const auto original = gpu.createGranule(gpu.properties(type));
    int file = -1;
    cuda.cuMemExportToShareableHandle(&file, original, type, 0);
    CUmemGenericAllocationHandle imported = 0;
    cuda.cuMemImportFromShareableHandle(&imported, reinterpret_cast<void*>(std::intptr_t{file}), type);
    gpu.keep(imported);
    EXPECT_EQ(close(file), 0);
    expectSameMemory(gpu.mapGranule(original), gpu.mapGranule(imported));
}

TEST_F(DriverContract, AFabricHandleWorksOrIsRefusedAtCreation) {
    constexpr auto type = CU_MEM_HANDLE_TYPE_FABRIC;
    const CUmemAllocationProp properties = gpu.properties(type);
    CUmemGenericAllocationHandle original = 0;
    if (const CUresult status = cuda.cuMemCreate.attempt(&original, gpu.granule(), &properties, 0)) {
        EXPECT_TRUE(status == CUDA_ERROR_NOT_PERMITTED || status == CUDA_ERROR_NOT_SUPPORTED) << status;
        return;
    }
    CUmemFabricHandle handle{};
    cuda.cuMemExportToShareableHandle(&handle, gpu.keep(original), type, 0);
    CUmemGenericAllocationHandle imported = 0;
    cuda.cuMemImportFromShareableHandle(&imported, &handle, type);
    gpu.keep(imported);
    expectSameMemory(gpu.mapGranule(original), gpu.mapGranule(imported));
}

TEST_F(DriverContract, HostNumaMemoryMapsOnTheGpu) {
    CUmemAllocationProp properties = gpu.properties(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    properties.location = {CU_MEM_LOCATION_TYPE_HOST_NUMA,
                           std::max(0, gpu.attribute(CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID))};
    const auto handle = gpu.createGranule(properties);
    expectSameMemory(gpu.mapGranule(handle), gpu.mapGranule(handle));
}

TEST_F(DriverContract, AProcessCannotOpenItsOwnIpcHandle) {
    CUipcMemHandle handle{};
    cuda.cuIpcGetMemHandle(&handle, gpu.allocate(2 * mebibyte));
    CUdeviceptr address = 0;
    EXPECT_NE(cuda.cuIpcOpenMemHandle.attempt(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
              CUDA_SUCCESS);
}

TEST_F(DriverContract, PeerAccessIsGrantedOnceWhereItIsOffered) {
    int count = 0;
    cuda.cuDeviceGetCount(&count);
    if (count < 2) {
        GTEST_SKIP() << "needs two GPUs";
    }
    TestGpu peer(1);
    int offered = 0;
    cuda.cuDeviceCanAccessPeer(&offered, peer.device, gpu.device);
    if (offered == 0) {
        EXPECT_NE(cuda.cuCtxEnablePeerAccess.attempt(gpu.context, 0), CUDA_SUCCESS);
        return;
    }
    cuda.cuCtxEnablePeerAccess(gpu.context, 0);
    EXPECT_EQ(cuda.cuCtxEnablePeerAccess.attempt(gpu.context, 0), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
    cuda.cuCtxSetCurrent(gpu.context);
    const CUdeviceptr remote = gpu.upload(data);
    cuda.cuCtxSetCurrent(peer.context);
    EXPECT_EQ(peer.read(remote, data.size()), data);
}

TEST_F(DriverContract, OnlyRecordedTimingEventsHaveAnElapsedTime) {
    CUevent recorded = gpu.newEvent();
    CUevent unrecorded = gpu.newEvent();
    CUevent untimed = gpu.newEvent(CU_EVENT_DISABLE_TIMING);
    cuda.cuEventRecord(recorded, gpu.stream);
    cuda.cuEventRecord(untimed, gpu.stream);
    cuda.cuStreamSynchronize(gpu.stream);
    float elapsed = 0;
    EXPECT_EQ(cuda.cuEventQuery.attempt(unrecorded), CUDA_SUCCESS);
    EXPECT_EQ(cuda.cuEventElapsedTime.attempt(&elapsed, recorded, unrecorded), CUDA_ERROR_INVALID_HANDLE);
    EXPECT_EQ(cuda.cuEventElapsedTime.attempt(&elapsed, recorded, untimed), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(DriverContract, AGateHoldsAStreamThatWaitsOnItUntilItOpens) {
    const CUdeviceptr source = gpu.upload(data);
    const auto arrived = gpu.pin(data.size());
    CUstream other = gpu.newStream();
    CUevent passed = gpu.newEvent();
    CUevent end = gpu.newEvent();

    auto* gate = gpu.closeGate();
    cuda.cuEventRecord(passed, gpu.stream);
    cuda.cuStreamWaitEvent(other, passed, 0);
    cuda.cuMemcpyAsync(arrived.device, source, data.size(), other);
    cuda.cuEventRecord(end, other);
    float elapsed = 0;
    EXPECT_EQ(cuda.cuEventQuery.attempt(end), CUDA_ERROR_NOT_READY);
    EXPECT_EQ(cuda.cuEventElapsedTime.attempt(&elapsed, passed, end), CUDA_ERROR_NOT_READY);
    EXPECT_EQ(arrived.host[0], 0);

    gate->opened = 1;
    gpu.await(end);
    EXPECT_EQ(Bytes(arrived.host, arrived.host + data.size()), data);
    EXPECT_TRUE(gate->timedOut == 0);
    cuda.cuEventElapsedTime(&elapsed, passed, end);
    EXPECT_GT(elapsed, 0);
}

TEST_F(DriverContract, AGateThatNobodyOpensReportsItsTimeout) {
    CUevent passed = gpu.newEvent();
    const auto* gate = gpu.closeGate(1'000'000);
    cuda.cuEventRecord(passed, gpu.stream);
    gpu.await(passed);
    EXPECT_TRUE(gate->timedOut == 1);
}

}  // namespace
}  // namespace nvbandwidth::contract
