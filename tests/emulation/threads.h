#pragma once

#include <array>
#include <functional>

inline namespace emulated_runtime {

constexpr unsigned kWarpThreads = 32;

/// The registers that a lane gives to an instruction of its whole warp.
using Offer = std::array<unsigned, 6>;

/// Waits until every lane has offered. Until its next offer, a lane may then read each one's.
void offer_to_warp(const Offer& offer);
const Offer& offer_of(unsigned lane);

/// Runs `body` for each thread of one block. Returns false if the threads of a warp did not all
/// reach a shuffle, or those of the block a barrier.
///
/// Each warp runs as far as it can before the next starts, in an order that changes from block to
/// block, so a missing barrier gives wrong values.
bool run_block(unsigned block, unsigned threads, const std::function<void()>& body);

}  // namespace emulated_runtime
