#include "nvbandwidth/planning/sampling.hpp"

#include <gtest/gtest.h>

#include "nvbandwidth/planning/cells.hpp"
#include "rack.hpp"

namespace nvbandwidth::testing {
namespace {

// The first group of a testcase, on links whose rates and delays the test sets.
class Bench {
public:
    Bench(const std::string& name, Topology topology, Settings settings = {})
        : topology_(std::move(topology)),
          settings_(std::move(settings)),
          plan_(planOf(name, topology_, settings_)),
          legs_(firstGroup()),
          sampler(topology_, settings_, legs_) {}

    // Each leg runs at its rate in GB/s, after its delay in seconds.
    void run(const std::vector<double>& rates, std::vector<double> delays = {}) {
        delays.resize(rates.size());
        std::vector<Span> spans;
        double mark = 0;
        for (std::size_t leg = 0; leg < rates.size(); ++leg) {
            spans.push_back({delays[leg], delays[leg] + sampler.amounts()[leg].total() / rates[leg] / 1e9});
            mark = std::max(mark, spans.back().end);
        }
        for (Span& span : spans) {
            span = {span.start - mark, span.end - mark};
        }
        sampler.record(spans, plan_.matrices.front().traffic == Traffic::Contended);
    }

    void runToEnd(const std::vector<double>& rates) {
        while (!sampler.finished()) {
            run(rates);
        }
    }

    [[nodiscard]] double secondsAt(double rate) const {
        return sampler.amounts().front().total() / rate / 1e9;
    }

    [[nodiscard]] Cell cell(std::size_t matrix = 0) const {
        std::vector<Matrix> matrices = blankMatrices(plan_);
        sampler.fill(matrices);
        return *std::ranges::find_if(matrices[matrix].cells, &Cell::measured);
    }

private:
    [[nodiscard]] LegGroup firstGroup() const {
        LegGroup legs;
        const std::vector<Group> batch = plan_.batch(0);
        for (const Transfer& transfer : batch.front()) {
            legs.push_back(bind(topology_, settings_, plan_, transfer));
        }
        return legs;
    }

    Topology topology_;
    Settings settings_;
    Plan plan_;
    LegGroup legs_;

public:
    Sampler sampler;
};

constexpr const char* oneWay = "multinode_device_to_device_memcpy_write_ce";
constexpr const char* twoWay = "multinode_device_to_device_bidirectional_memcpy_write_ce";

TEST(Sampling, SizesASampleByTimeAndStopsAtThreeWhenSteady) {
    Bench bench(oneWay, rack(2, 2));
    bench.runToEnd({800});
    EXPECT_NEAR(bench.secondsAt(800), 0.004, 0.0005);
    EXPECT_EQ(bench.cell().samples.size(), 3U);
    EXPECT_NEAR(bench.cell().value, 800, 1e-6);
}

TEST(Sampling, TakesMoreSamplesWhileUnsteadyUpToABound) {
    Bench bench(oneWay, rack(2, 2));
    for (double rate = 700; !bench.sampler.finished(); rate += 30) {
        bench.run({rate});
    }
    EXPECT_EQ(bench.cell().samples.size(), 9U);
}

TEST(Sampling, QueuesNoMoreSmallCopiesThanCanWaitBehindTheGate) {
    for (const char* name : {"one_to_all_write_ce", "all_to_host_bidirectional_memcpy_ce"}) {
        const bool toPeers = name[0] == 'o';
        Bench bench(name, rack(8, 8, true), {.bufferBytes = 64 * kibibyte});
        bench.runToEnd(std::vector<double>(toPeers ? 7 : 16, 50));
        for (const Amount& amount : bench.sampler.amounts()) {
            EXPECT_LE(amount.copies * (toPeers ? 7 : 2), mostQueuedBehindGate) << name;
        }
    }
}

TEST(Sampling, ObeysGivenCounts) {
    Bench bench(oneWay, rack(2, 2), {.samples = 2, .loopCount = 2000});
    bench.runToEnd({800});
    EXPECT_EQ(bench.sampler.amounts().front().copies, 2000);
    EXPECT_EQ(bench.cell().samples.size(), 2U);
}

TEST(Sampling, ShortensTheBufferOnASlowNetworkOnlyWhenItsSizeWasNotGiven) {
    Bench chosen("multinode_host_to_host_mpi", rack(2, 1));
    chosen.runToEnd({0.1});
    EXPECT_NEAR(chosen.secondsAt(0.1), 0.05, 0.001);

    Bench given("multinode_host_to_host_mpi", rack(2, 1), {.bufferSizeGiven = true});
    given.runToEnd({0.1});
    EXPECT_EQ(given.sampler.amounts().front().bytes, 512 * mebibyte);
}

TEST(Sampling, ATotalIsBytesOverTheCommonSpan) {
    Bench bench(twoWay, rack(2, 2));
    bench.runToEnd({800, 400});
    EXPECT_NEAR(bench.cell(0).value, 800, 1e-6);
    EXPECT_NEAR(bench.cell(2).value, 800, 1e-6);
}

TEST(Sampling, RanksThatTakeTurnsOnOneGpuDoNotAddTheirRates) {
    Topology topology = rack(2, 2);
    topology.gpus[1].uuid = topology.gpus[0].uuid;
    Bench bench(twoWay, topology);
    while (!bench.sampler.finished()) {
        bench.run({2000, 2000}, {0, bench.secondsAt(2000)});
    }
    EXPECT_NEAR(bench.cell(0).value, 1000, 1e-6);
    EXPECT_NEAR(bench.cell(2).value, 2000, 1e-6);
}

TEST(Sampling, VoidsASampleWhoseLoadEndedFirstAndLengthensTheLoad) {
    Bench bench("host_to_device_bidirectional_memcpy_ce", rack(1, 1), {.samples = 1});
    bench.run({50, 50});
    bench.run({30, 50});
    EXPECT_FALSE(bench.sampler.finished());
    bench.run({30, 50});
    EXPECT_TRUE(bench.sampler.finished());
}

TEST(Sampling, GivesNoFigureForTransfersThatNeverOverlap) {
    Bench bench(twoWay, rack(2, 2));
    for (int attempt = 0; attempt < 10; ++attempt) {
        bench.run({800, 800}, {0, bench.secondsAt(800)});
    }
    EXPECT_TRUE(bench.sampler.failed());
    EXPECT_FALSE(bench.sampler.finished());
}

}  // namespace
}  // namespace nvbandwidth::testing
