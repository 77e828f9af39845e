#pragma once

#include <any>
#include <memory>
#include <span>

#include "model/hook_points.h"
#include "model/parts.h"

namespace bitlens {

class Ops;
class Walk;

/// An activation: `[tokens, width]`, or `[tokens, heads, width]`. It never changes, copies are
/// cheap, and only the Ops that made it can read it.
struct Value {
  /// Whatever an implementation of Ops keeps for a value.
  struct Storage {
    virtual ~Storage() = default;
  };

  std::shared_ptr<Storage> storage;
  int64_t width = 0;
  int64_t heads = 0;  ///< 0: it has no such axis.

  /// The elements of one token.
  int64_t columns() const { return heads > 0 ? heads * width : width; }

  explicit operator bool() const { return storage != nullptr; }
};

struct BlockInput {
  Value normalized;  ///< `residual` after `norm`: what most blocks read.
  Value residual;
  const NormSpec* norm = nullptr;  ///< Null if the branch has none.
  Value side_input;                ///< What ModelSpec::side_input made, if the model has one.
};

/// A block of any kind. A kind is a struct of parts and settings with these members:
///
///     static constexpr const BranchNames& kBranch;   // What is around it, for hooks.
///     void walk(Walk&) const;                        // Lists its parts, hook points and state.
///     Value run(Ops&, const BlockInput&) const;      // Its mathematics.
///
/// It may also have `head_inputs()`: the points at which each head can read a copy of the residual.
class Block {
 public:
  template <class Kind>
  requires requires { Kind::kBranch; }
  Block(Kind block) : block_(std::move(block)), methods_(&kMethodsOf<Kind>) {}

  /// Null if it is of another kind.
  template <class Kind>
  Kind* as() {
    return std::any_cast<Kind>(&block_);
  }

  template <class Kind>
  const Kind* as() const {
    return std::any_cast<Kind>(&block_);
  }

  const BranchNames& names() const { return *methods_->names; }
  std::span<const HookPoint> head_inputs() const { return methods_->head_inputs(*this); }
  void walk(Walk& walk) const { methods_->walk(*this, walk); }
  Value run(Ops& ops, const BlockInput& input) const { return methods_->run(*this, ops, input); }

 private:
  struct Methods {
    const BranchNames* names;
    std::span<const HookPoint> (*head_inputs)(const Block&);
    void (*walk)(const Block&, Walk&);
    Value (*run)(const Block&, Ops&, const BlockInput&);
  };

  template <class Kind>
  static std::span<const HookPoint> head_inputs_of([[maybe_unused]] const Block& block) {
    if constexpr (requires { &Kind::head_inputs; }) return block.as<Kind>()->head_inputs();
    return {};
  }

  template <class Kind>
  static void walk_as(const Block& block, Walk& walk) {
    block.as<Kind>()->walk(walk);
  }

  template <class Kind>
  static Value run_as(const Block& block, Ops& ops, const BlockInput& input) {
    return block.as<Kind>()->run(ops, input);
  }

  template <class Kind>
  static constexpr Methods kMethodsOf{&Kind::kBranch, head_inputs_of<Kind>, walk_as<Kind>,
                                      run_as<Kind>};

  std::any block_;
  const Methods* methods_;
};

}  // namespace bitlens
