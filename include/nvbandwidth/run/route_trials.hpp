#pragma once

#include "nvbandwidth/run/provisioner.hpp"

namespace nvbandwidth {

// Marks the pairs whose route a plan needs, in `device` and `host`. The plan is from before any trial.
void markPairsToTry(const Topology& topology, const Plan& plan, RouteTable& device, RouteTable& host);

// Finds the best route of each marked pair by trying it, as far as a verified copy.
void tryRoutes(Crew& crew, Provisioner& provisioner, RouteTable& routes, Memory memory,
               std::optional<Route> forced);

}  // namespace nvbandwidth
