#include "nvbandwidth/planning/cells.hpp"

namespace nvbandwidth {
namespace {

GpuId gpuAt(const Endpoint& end) {
    return end.memory == Memory::Device || end.memory == Memory::Pageable ? end.gpu : noGpu;
}

// The ends of the data's way. Where the operation has only one, the executor is the other.
std::pair<GpuId, GpuId> endsOf(const Transfer& transfer) {
    return {transfer.source.gpu == noGpu ? transfer.executor : gpuAt(transfer.source),
            transfer.destination.gpu == noGpu ? transfer.executor : gpuAt(transfer.destination)};
}

}  // namespace

Cell& cellAt(std::vector<Matrix>& matrices, const CellRef& cell) {
    return matrices[cell.matrix].at(cell.row, cell.column);
}

std::vector<Matrix> blankMatrices(const Plan& plan) {
    std::vector<Matrix> matrices = plan.matrices;
    for (Matrix& matrix : matrices) {
        matrix.cells.resize(matrix.rows() * matrix.columns());
    }
    return matrices;
}

void describeCells(const LegGroup& legs, std::vector<Matrix>& matrices) {
    for (const Leg& leg : legs) {
        const auto [sender, receiver] = endsOf(leg.transfer);
        for (const CellRef& place : leg.transfer.cells) {
            const Matrix& matrix = matrices[place.matrix];
            Cell& cell = cellAt(matrices, place);
            if (cell.transfers++ == 0) {
                cell.route = leg.route;
                cell.link = leg.link;
                cell.sender = sender;
                cell.receiver = receiver;
            }
            cell.link = cell.link == leg.link ? cell.link : LinkKind::Unknown;
            if (matrix.traffic == Traffic::TwoWay) {
                cell.sender = matrix.rowGpus[place.row];
                cell.receiver = matrix.columnGpus[place.column];
            } else if (matrix.traffic == Traffic::Aggregate) {
                // A total belongs to its column's GPU, even when it has only one peer.
                const GpuId own = matrix.columnGpus[place.column];
                cell.sender = sender == own ? own : noGpu;
                cell.receiver = receiver == own ? own : noGpu;
            }
        }
    }
}

void leaveUnmeasured(const Leg& leg, CellState state, const std::string& reason,
                     std::vector<Matrix>& matrices) {
    for (const CellRef& place : leg.transfer.cells) {
        Cell& cell = cellAt(matrices, place);
        cell.state = state;
        cell.reason = reason;
        cell.value = 0;
        cell.samples.clear();
    }
}

}  // namespace nvbandwidth
