// The kernels, as compiled for a real GPU or for the simulated one.
#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "content.hpp"
#include "test_gpu.hpp"

namespace nvbandwidth::contract {
namespace {

using namespace kernels;

constexpr std::size_t oddSizes[] = {1, 15, 16, 17, 4097, mebibyte + 5};
constexpr std::size_t margin = 256;  // Zeros on both sides of a destination, which must stay so.
constexpr unsigned blockThreads = 128;

Shape covering(std::size_t bytes, unsigned vectorsPerThread) {
    const std::size_t perBlock = blockThreads * vectorsPerThread * vectorBytes;
    return {static_cast<unsigned>((bytes + perBlock - 1) / perBlock), blockThreads};
}

Shape shapeFor(const std::string& kernel, std::size_t bytes) {
    if (kernel == "copyBulk") {
        return {static_cast<unsigned>((bytes + bulkChunkBytes - 1) / bulkChunkBytes), 1};
    }
    if (kernel == "copyResident") {
        return {7, blockThreads};
    }
    return covering(bytes, kernel == "copyPlain" ? 1 : wideVectors);
}

class KernelContract : public testing::Test {
protected:
    CUdeviceptr guardedBuffer(std::size_t bytes) { return gpu.upload(Bytes(bytes + 2 * margin)) + margin; }

    // The source goes on past the copy's end, so that a copy of too much shows.
    CopyParams prepareCopy(std::size_t bytes, unsigned start = 0) {
        return {guardedBuffer(bytes), gpu.upload(pattern(bytes + margin, start)), bytes};
    }

    void expectExactly(CUdeviceptr address, const Bytes& data) {
        Bytes expected(data.size() + 2 * margin);
        std::memcpy(expected.data() + margin, data.data(), data.size());
        EXPECT_TRUE(gpu.read(address - margin, expected.size()) == expected) << data.size() << " bytes";
    }

    Mismatches check(CUdeviceptr address, std::size_t bytes) {
        const CUdeviceptr found = gpu.upload(Mismatches{~0ULL, 0});
        gpu.launch("checkContent", covering(bytes, wideVectors),
                   ContentParams{address, bytes, found, content});
        return gpu.read<Mismatches>(found)[0];
    }

    [[nodiscard]] Bytes expectedContent(std::size_t bytes) const {
        Bytes data(bytes + vectorBytes);
        for (std::size_t offset = 0; offset < bytes; offset += vectorBytes) {
            std::memcpy(&data[offset], contentAt(content, offset).word, vectorBytes);
        }
        data.resize(bytes);
        return data;
    }

    template <class Params>
    void expectTimeToGrowWithRepeats(const char* kernel, Shape shape, const Params& params) {
        const auto run = [&] { return gpu.milliseconds([&] { gpu.launch(kernel, shape, params); }); };
        const float once = std::min({run(), run(), run()});
        shape.repeats = 2048;
        EXPECT_GT(run(), 16 * once) << kernel;
    }

    TestGpu gpu;
    const Content content{.seed = 42};
};

class NamedKernel : public KernelContract, public testing::WithParamInterface<const char*> {
    void SetUp() override {
        if (std::string(GetParam()).ends_with("Bulk") && !gpu.hopperOrLater()) {
            GTEST_SKIP() << "needs compute capability 9.0";
        }
    }
};

std::string kernelName(const testing::TestParamInfo<const char*>& kernel) {
    return kernel.param;
}

TEST_F(KernelContract, TheTwoWayCopyMovesEveryByteEachWay) {
    for (const std::size_t bytes : oddSizes) {
        const TwoWayParams both{prepareCopy(bytes), prepareCopy(bytes, 100)};
        gpu.launch("copyTwoWay", covering(bytes, 1), both);
        expectExactly(both.forward.destination, pattern(bytes));
        expectExactly(both.backward.destination, pattern(bytes, 100));
    }
}

TEST_F(KernelContract, FillWritesWhatTheHostExpectsAndCheckAcceptsIt) {
    for (const std::size_t bytes : oddSizes) {
        const CUdeviceptr address = guardedBuffer(bytes);
        gpu.launch("fillContent", covering(bytes, wideVectors), ContentParams{address, bytes, 0, content});
        expectExactly(address, expectedContent(bytes));
        EXPECT_EQ(check(address, bytes).bytes, 0);
    }
}

TEST_F(KernelContract, CheckFindsTheFirstWrongOffsetAndCountsTheRest) {
    constexpr std::size_t bytes = 100'003;
    Bytes data = expectedContent(bytes);
    unsigned long long wrong = 0;
    for (const std::size_t offset : {bytes - 1, std::size_t{70'001}, std::size_t{70'000}, std::size_t{0}}) {
        data[offset] ^= 0x10;
        const Mismatches found = check(gpu.upload(data), bytes);
        EXPECT_EQ(found.firstOffset, offset);
        EXPECT_EQ(found.bytes, ++wrong);
    }
}

TEST_F(KernelContract, FillCheckAndTheTwoWayCopyTakeLongerWithMoreRepeats) {
    constexpr std::size_t bytes = 4 * mebibyte;
    const ContentParams params{gpu.allocate(bytes), bytes, gpu.upload(Mismatches{}), content};
    expectTimeToGrowWithRepeats("fillContent", covering(bytes, wideVectors), params);
    expectTimeToGrowWithRepeats("checkContent", covering(bytes, wideVectors), params);
    const TwoWayParams both{{gpu.allocate(bytes), params.address, bytes},
                            {gpu.allocate(bytes), params.address, bytes}};
    expectTimeToGrowWithRepeats("copyTwoWay", covering(bytes, 1), both);
}

class CopyKernel : public NamedKernel {};
INSTANTIATE_TEST_SUITE_P(Each, CopyKernel,
                         testing::Values("copyPlain", "copyWide", "copyResident", "copyBulk"), kernelName);

TEST_P(CopyKernel, MovesEveryByteAndNoMore) {
    for (const std::size_t bytes : oddSizes) {
        const CopyParams copy = prepareCopy(bytes);
        gpu.launch(GetParam(), shapeFor(GetParam(), bytes), copy);
        expectExactly(copy.destination, pattern(bytes));
    }
}

TEST_P(CopyKernel, TakesLongerWithMoreRepeats) {
    constexpr std::size_t bytes = 4 * mebibyte;
    expectTimeToGrowWithRepeats(GetParam(), shapeFor(GetParam(), bytes),
                                CopyParams{gpu.allocate(bytes), gpu.allocate(bytes), bytes});
}

class ChaseKernel : public NamedKernel {};
INSTANTIATE_TEST_SUITE_P(Each, ChaseKernel, testing::Values("chasePlain", "chaseBulk"), kernelName);

TEST_P(ChaseKernel, EndsOnTheRightNodeWithinTheTimeOfItsEvents) {
    constexpr unsigned nodes = 1009;
    constexpr unsigned blocks = 5;
    constexpr unsigned launches = 2;
    const ChainParams chain{gpu.allocate(nodes * chainStrideBytes), gpu.upload(ChaseState{}), nodes, 700};
    gpu.launch("fillChain", {nodes / blockThreads + 1, blockThreads}, chain);
    const float milliseconds = gpu.milliseconds([&] {
        for (unsigned launch = 0; launch < launches; ++launch) {
            gpu.launch(GetParam(), {blocks, 1}, chain);
        }
    });
    const ChaseState state = gpu.read<ChaseState>(chain.state)[0];
    EXPECT_EQ(state.turn, launches * blocks);
    EXPECT_EQ(state.node, launches * blocks * (chain.hops + 1) % nodes);
    EXPECT_GT(state.nanoseconds, 0);
    EXPECT_LT(state.nanoseconds, 1.1e6 * milliseconds);
}

// PTX leaves this undefined, and a trap would spoil the process, so its suite comes last.
class MultimemOnOrdinaryMemory : public NamedKernel {};
INSTANTIATE_TEST_SUITE_P(Last, MultimemOnOrdinaryMemory, testing::Values("multicastStore"), kernelName);

TEST_P(MultimemOnOrdinaryMemory, KeepsEveryBit) {
    if (!gpu.hopperOrLater()) {
        GTEST_SKIP() << "needs compute capability 9.0";
    }
    // Signalling NaNs, a denormal and a negative zero, which arithmetic would change.
    const std::uint32_t delicate[] = {0x7F800001, 0xFFA12345, 0x00000001, 0x80000000};
    Bytes data = expectedContent(mebibyte + vectorBytes);
    std::memcpy(data.data(), delicate, sizeof delicate);
    const CopyParams copy{guardedBuffer(data.size()), gpu.upload(data), data.size()};
    gpu.launch(GetParam(), covering(data.size(), wideVectors), copy);
    expectExactly(copy.destination, data);
}

}  // namespace
}  // namespace nvbandwidth::contract
