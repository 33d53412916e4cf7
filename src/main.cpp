#include "nvbandwidth/cli/program.hpp"
#include "version.h"

int main(int argc, char** argv) {
    return nvbandwidth::runProgram({argv + 1, argv + argc}, {NVBANDWIDTH_VERSION, NVBANDWIDTH_COMMIT});
}
