// The simulator must catch each of these mistakes. They are skipped on a real driver.
#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "test_gpu.hpp"

namespace nvbandwidth::contract {
namespace {

constexpr const char* stateVariable = "NVBANDWIDTH_SIM_STATE";

// So that the violation is not held against the job that runs the tests.
void moveToOwnJob() {
    const std::filesystem::path shared = std::getenv(stateVariable);
    const std::filesystem::path own = shared / ("strictness-" + std::to_string(getpid()));
    std::filesystem::create_directory(own);
    std::filesystem::copy_file(shared / "cluster", own / "cluster");
    setenv(stateVariable, own.c_str(), 1);
}

[[noreturn]] void commit(const std::function<void(TestGpu&)>& mistake) {
    moveToOwnJob();
    try {
        TestGpu gpu;
        mistake(gpu);
    } catch (const DriverError& error) {
        std::fprintf(stderr, "%s\n", error.what());
    }
    std::exit(0);
}

class StrictnessDeathTest : public testing::Test {
protected:
    void SetUp() override {
        if (std::getenv(stateVariable) == nullptr) {
            GTEST_SKIP() << "needs the simulator";
        }
        testing::GTEST_FLAG(death_test_style) = "threadsafe";
    }

    static void expectViolation(const std::string& message, const std::function<void(TestGpu&)>& mistake) {
        EXPECT_EXIT(commit(mistake), testing::ExitedWithCode(0), "SIMULATOR VIOLATION: .*" + message);
    }
};

TEST_F(StrictnessDeathTest, TheHostCannotReadDeviceMemory) {
    const auto peek = [](TestGpu& gpu) {
        std::signal(SIGSEGV, [](int) { _exit(SIGSEGV); });
        std::putchar(*reinterpret_cast<volatile char*>(gpu.allocate(1)));
    };
    EXPECT_EXIT(commit(peek), testing::ExitedWithCode(SIGSEGV), "");
}

TEST_F(StrictnessDeathTest, ACallNeedsACurrentContextOnItsOwnThread) {
    expectViolation("no current context", [](TestGpu& gpu) {
        CUdeviceptr address = 0;
        std::thread([&] { gpu.cuda.cuMemAlloc.attempt(&address, 1); }).join();
    });
}

TEST_F(StrictnessDeathTest, AnOverrunIsSticky) {
    expectViolation("past the end.*cuCtxSynchronize returned CUDA_ERROR_ILLEGAL_ADDRESS", [](TestGpu& gpu) {
        gpu.cuda.cuMemcpyAsync.attempt(gpu.allocate(64), gpu.allocate(65), 65, gpu.stream);
        gpu.cuda.cuCtxSynchronize();
    });
}

TEST_F(StrictnessDeathTest, AMappingNeedsAccessRights) {
    expectViolation("given no access", [](TestGpu& gpu) {
        gpu.read(gpu.mapGranule(gpu.createGranule(gpu.properties(CU_MEM_HANDLE_TYPE_NONE)), false));
    });
}

TEST_F(StrictnessDeathTest, KernelAddressesMustBeAligned) {
    expectViolation("misaligned", [](TestGpu& gpu) {
        gpu.launch("copyPlain", {}, kernels::CopyParams{gpu.allocate(64) + 4, gpu.allocate(64), 16});
    });
}

TEST_F(StrictnessDeathTest, SizesMustBeGranular) {
    expectViolation("granularity", [](TestGpu& gpu) {
        CUdeviceptr address = 0;
        gpu.cuda.cuMemAddressReserve(&address, gpu.granule() / 2, 0, 0, 0);
    });
}

TEST_F(StrictnessDeathTest, AnExportNeedsItsHandleType) {
    expectViolation("type of handle", [](TestGpu& gpu) {
        int file = -1;
        gpu.cuda.cuMemExportToShareableHandle(&file,
                                              gpu.createGranule(gpu.properties(CU_MEM_HANDLE_TYPE_NONE)),
                                              CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    });
}

TEST_F(StrictnessDeathTest, IpcNeedsABasePointer) {
    expectViolation("IPC takes only", [](TestGpu& gpu) {
        CUipcMemHandle handle{};
        gpu.cuda.cuIpcGetMemHandle(&handle, gpu.allocate(64) + 16);
    });
}

TEST_F(StrictnessDeathTest, NothingIsAllocatedBehindAClosedGate) {
    expectViolation("cuMemAlloc: .*gate is closed", [](TestGpu& gpu) {
        gpu.closeGate();
        gpu.allocate(1);
    });
}

TEST_F(StrictnessDeathTest, TheQueueBehindAGateIsBounded) {
    expectViolation("more than 1024", [](TestGpu& gpu) {
        const CUdeviceptr address = gpu.allocate(32);
        gpu.closeGate();
        for (int copy = 0; copy < 1025; ++copy) {
            gpu.cuda.cuMemcpyAsync(address, address + 16, 16, gpu.stream);
        }
    });
}

TEST_F(StrictnessDeathTest, ADestroyedHandleIsNoticed) {
    expectViolation("destroyed", [](TestGpu& gpu) { gpu.cuda.cuEventDestroy(gpu.newEvent()); });
}

TEST_F(StrictnessDeathTest, ALeakIsReportedAtExit) {
    expectViolation("leaked address reservations", [](TestGpu& gpu) {
        CUdeviceptr address = 0;
        gpu.cuda.cuMemAddressReserve(&address, gpu.granule(), 0, 0, 0);
    });
}

}  // namespace
}  // namespace nvbandwidth::contract
