#include "backends/vulkan/vulkan_device.h"

#include <cstring>
#include <map>
#include <utility>

#include "backends/vulkan/context.h"
#include "backends/vulkan/shaders.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace bitlens::vulkan {
namespace {

constexpr VkMemoryPropertyFlags kMappable =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

/// Room for the arguments of every launch of a token, even in a deep model.
constexpr size_t kJobBytes = 1 << 20;

/// What one submission may hold. A driver resets a GPU that spends some seconds on one.
constexpr int64_t kMostDispatches = 100;
constexpr int64_t kMostMultiplyAdds = 25'000'000'000;

/// The push constants of kernel.comp.
struct Dispatch {
  gpu::Address job;
  int first_block;
  int end_block;
};

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// Records launches into command buffers, and submits each when it is full, without waiting.
class VulkanDevice final : public gpu::Device {
 public:
  explicit VulkanDevice(std::optional<int> number) : context_(std::make_shared<Context>(number)) {
    const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Dispatch)};
    layout_ =
        create(api_.vkCreatePipelineLayout, api_.vkDestroyPipelineLayout,
               VkPipelineLayoutCreateInfo{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &range});
    pool_ = create(api_.vkCreateCommandPool, api_.vkDestroyCommandPool,
                   VkCommandPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                           .queueFamilyIndex = context_->queue_family});
    const auto jobs =
        context_->allocate(kJobBytes, {kMappable, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT});
    if (!jobs) fail("{} has no memory that the host can write", context_->properties.deviceName);
    jobs_ = *jobs;
  }

  std::string name() const override {
    return fmt::format("vulkan ({})", context_->properties.deviceName);
  }
  uint64_t memory_bytes() const override { return context_->memory_bytes; }
  uint64_t largest_buffer() const override { return context_->largest_buffer - 256; }

  std::optional<gpu::Buffer> allocate(size_t bytes, bool is_shared) override {
    if (is_shared)
      return context_->allocate(bytes, {kMappable, VK_MEMORY_PROPERTY_HOST_CACHED_BIT});
    return context_->allocate(bytes, {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT});
  }

  void launch(const gpu::Launch& launch) override {
    dispatch_all(pipeline_for(shader_of(launch.kernel), launch.dtype), launch.blocks, launch.job,
                 launch.multiply_adds);
  }

  bool has_native_kernels() const override { return false; }
  bool multiplies(DType /*dtype*/) const override { return true; }

  void multiply(const gpu::ProductJob& job, Math /*math*/) override {
    const int64_t blocks =
        divide_up(job.tokens, kProductTileSide) * divide_up(job.rows, kProductTileSide);
    dispatch_all(pipeline_for(matrix_product_shader(), static_cast<DType>(job.from.dtype)), blocks,
                 std::as_bytes(std::span(&job, 1)), int64_t{job.tokens} * job.rows * job.columns);
  }

  void synchronize() override {
    if (job_bytes_ == 0) return;
    job_bytes_ = 0;
    wait_for_writes(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    submit();
    check(api_.vkQueueWaitIdle(context_->queue), "finish its work");
    check(api_.vkResetCommandPool(context_->device, pool_.get(), 0), "reset commands");
    used_buffers_ = 0;
  }

  gpu::Submissions submissions() const override { return submissions_; }

 private:
  template <class Handle, class Destroy>
  Owned<Handle> own(Handle handle, Destroy destroy) {
    return {handle, [context = context_, destroy](Handle done) {
              destroy(context->device, done, nullptr);
            }};
  }

  template <class Settings, class Handle, class Destroy>
  Owned<Handle> create(VkResult (*make)(VkDevice, const Settings*, const VkAllocationCallbacks*,
                                        Handle*),
                       Destroy destroy, const Settings& settings) {
    Handle handle = VK_NULL_HANDLE;
    check(make(context_->device, &settings, nullptr, &handle), "make an object");
    return own(handle, destroy);
  }

  /// A shader is compiled for the device when it is first used.
  VkPipeline pipeline_for(const Shader& shader, DType dtype) {
    const int32_t variant = shader.is_typed ? static_cast<int32_t>(dtype) : 0;
    Owned<VkPipeline>& pipeline = pipelines_[{shader.words.data(), variant}];
    if (pipeline) return pipeline.get();

    const auto module =
        create(api_.vkCreateShaderModule, api_.vkDestroyShaderModule,
               VkShaderModuleCreateInfo{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                        .codeSize = shader.words.size_bytes(),
                                        .pCode = shader.words.data()});
    const VkSpecializationMapEntry entry{0, 0, sizeof variant};
    const VkSpecializationInfo constants{1, &entry, sizeof variant, &variant};
    const VkComputePipelineCreateInfo settings{
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module.get(),
                  .pName = "main",
                  .pSpecializationInfo = &constants},
        .layout = layout_.get()};
    VkPipeline made = VK_NULL_HANDLE;
    check(api_.vkCreateComputePipelines(context_->device, VK_NULL_HANDLE, 1, &settings, nullptr,
                                        &made),
          "compile a shader");
    pipeline = own(made, api_.vkDestroyPipeline);
    return made;
  }

  /// A launch that is too much for one submission is cut into ranges of its blocks.
  void dispatch_all(VkPipeline pipeline, int64_t blocks, std::span<const std::byte> job,
                    int64_t multiply_adds) {
    if (blocks == 0) return;
    if (job_bytes_ + job.size() > kJobBytes) synchronize();
    const gpu::Address address = jobs_.address + job_bytes_;
    std::memcpy(jobs_.host + job_bytes_, job.data(), job.size());
    job_bytes_ += round_up(std::ssize(job), 16);

    const int64_t per_block = std::max<int64_t>(divide_up(multiply_adds, blocks), 1);
    const int64_t most = std::max<int64_t>(kMostMultiplyAdds / per_block, 1);
    for (int64_t first = 0; first < blocks; first += most) {
      const int64_t end = std::min(blocks, first + most);
      make_room((end - first) * per_block);
      record(pipeline, {address, static_cast<int>(first), static_cast<int>(end)});
    }
  }

  void make_room(int64_t multiply_adds) {
    if (dispatches_ == kMostDispatches ||
        (dispatches_ > 0 && multiply_adds_ + multiply_adds > kMostMultiplyAdds))
      submit();
    if (dispatches_++ == 0) begin_commands();
    multiply_adds_ += multiply_adds;
  }

  void begin_commands() {
    if (used_buffers_ == buffers_.size()) {
      const VkCommandBufferAllocateInfo request{
          .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
          .commandPool = pool_.get(),
          .commandBufferCount = 1};
      check(api_.vkAllocateCommandBuffers(context_->device, &request, &commands_), "make commands");
      buffers_.push_back(commands_);
    }
    commands_ = buffers_[used_buffers_++];
    const VkCommandBufferBeginInfo once{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                        .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    check(api_.vkBeginCommandBuffer(commands_, &once), "record commands");
  }

  /// Its barrier also waits for the earlier submissions.
  void record(VkPipeline pipeline, const Dispatch& dispatch) {
    constexpr int64_t kLongestSide = 65535;  // The least that any device allows.
    const int64_t blocks = dispatch.end_block - dispatch.first_block;
    const int64_t lines = divide_up(blocks, kLongestSide);
    wait_for_writes(VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                    VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
    api_.vkCmdBindPipeline(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    api_.vkCmdPushConstants(commands_, layout_.get(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                            sizeof dispatch, &dispatch);
    api_.vkCmdDispatch(commands_, divide_up(blocks, lines), lines, 1);
  }

  void submit() {
    submissions_.add(std::exchange(dispatches_, 0), std::exchange(multiply_adds_, 0));
    check(api_.vkEndCommandBuffer(commands_), "record commands");
    const VkSubmitInfo work{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                            .commandBufferCount = 1,
                            .pCommandBuffers = &commands_};
    check(api_.vkQueueSubmit(context_->queue, 1, &work, VK_NULL_HANDLE), "submit its work");
  }

  void wait_for_writes(VkPipelineStageFlags stage, VkAccessFlags access) {
    const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr,
                                  VK_ACCESS_SHADER_WRITE_BIT, access};
    api_.vkCmdPipelineBarrier(commands_, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, stage, 0, 1,
                              &barrier, 0, nullptr, 0, nullptr);
  }

  std::shared_ptr<Context> context_;
  const Api& api_ = context_->api;
  Owned<VkPipelineLayout> layout_;
  std::map<std::pair<const uint32_t*, int32_t>, Owned<VkPipeline>> pipelines_;
  Owned<VkCommandPool> pool_;
  std::vector<VkCommandBuffer> buffers_;
  size_t used_buffers_ = 0;                    ///< Since the last wait.
  VkCommandBuffer commands_ = VK_NULL_HANDLE;  ///< The last of those, which is being recorded.
  int64_t dispatches_ = 0;                     ///< In that one.
  int64_t multiply_adds_ = 0;
  gpu::Submissions submissions_;
  gpu::Buffer jobs_;
  size_t job_bytes_ = 0;  ///< 0: nothing is being recorded.
};

}  // namespace

std::unique_ptr<gpu::Device> open_device(std::optional<int> number) {
  return std::make_unique<VulkanDevice>(number);
}

}  // namespace bitlens::vulkan
