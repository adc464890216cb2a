// 3x3 and 5x5 convolution with a stride of 1 in the Winograd domain: forward, or both gradients in one pass.
//
// The data gradient is the forward code run on dy with flipped weights w'. As <conv(x, w), dy> equals
// <x, conv(dy, w')>, the weight gradient can use the same transformed dy:
//   dw' = weight_t(sum over tiles of input(dy) * output_t(x)).
#include <optional>

#include "winograd_tiles.h"
#include "winograd_weights.h"

namespace demitasse {
namespace {

// Transforms all the weights ahead, for a plan in which they do not change.
template <class F>
struct TransformWeights : Kernel {
  Filters<F> filters;
  Buffer<const float> weights;
  Buffer<float> output;

  explicit TransformWeights(const Arguments& arguments)
      : filters(arguments),
        weights(arguments.buffer<const float>("weights", filters.size())),
        output(arguments.buffer<float>("output", product({filters.panels, filters.panel_size()}))) {}

  bool run(const Run& run) const override {
    run.parallel(filters.panels, [&](Index panel, float*) {
      filters.transform(run[weights], panel, filters.panel(run[output], panel));
    });
    return true;
  }
};

template <class F>
class Winograd : public Kernel {
 public:
  explicit Winograd(const Arguments& arguments)
      : window_(arguments),
        filters_(arguments),
        tiles_(window_, filters_.backward),
        pixels_(tiles_.first_written(tiles_.strips)),
        source_(Formula::source(arguments.part("source"), tiles_.first_read(tiles_.strips), filters_.from, *this)),
        weights_(arguments.optional<const float>("weights", filters_.size())),
        transformed_(arguments.optional<const float>("transformed", product({filters_.panels, filters_.panel_size()}))),
        output_(arguments.has("output") ? arguments.output(pixels_, filters_.to) : Output{}),
        gradient_(arguments.optional<float>("weight_gradient", filters_.size())) {
    require(!output_ || weights_ || transformed_, "the weights are missing");
    require(!gradient_ || filters_.backward, "only the backward pass has a weight gradient");
    if (gradient_) activations_.emplace(Formula::source(arguments.part("activations"), pixels_, filters_.to, *this));
    plan();
    const Index parts = by_panels_ ? Split(pixels_, pixels_ * filters_.to / kLeastTask).parts : blocks_.parts;
    sink_.emplace(Formula::sink(arguments.part("sink"), pixels_, filters_.to, parts, *this));
    epilogue_.emplace(*sink_, output_);
  }

  bool run(const Run& run) const override {
    by_panels_ ? run_by_panels(run) : run_by_blocks(run);
    return true;
  }

 private:
  using Reader = typename Tiles<F>::Reader;
  static constexpr int kPlanes = F::kPoints * F::kPoints;

  // Either the transformed weights or the transformed tiles are read again and again: the smaller is the better.
  void plan() {
    const Index tiles = tiles_.strips * tiles_.across;
    by_panels_ = tiles <= (gradient_ ? 2 : 1) * filters_.to && filters_.panels >= 4;
    // Small blocks stay in the cache, but large ones read the weights less often.
    const Index wanted_tiles = filters_.depth <= 128 ? 16 : 32;
    block_strips_ = by_panels_ ? tiles_.strips : std::clamp<Index>(wanted_tiles / tiles_.across, 1, tiles_.strips);
    block_tiles_ = round_up(block_strips_ * tiles_.across, 16);
    // A part's first block is not prefetched. With a weight gradient, a part also ends by inverting it, which costs
    // about as much as the products of 8 tiles.
    const Index for_gradient =
        std::max(std::clamp<Index>(tiles / 256, 4, 32), std::min(tiles / 128, Split::kMostParts / filters_.panels));
    blocks_ =
        Split(divide_up(tiles_.strips, block_strips_), gradient_ ? for_gradient : std::max<Index>(tiles / 128, 16));

    Space& of_block = by_panels_ ? shared : own;
    const Index all_weights = product({filters_.panels, filters_.panel_size()});
    v_ = of_block.take(product({kPlanes, Planes::stride_of(block_tiles_, filters_.depth)}));
    m_ = own.take(product({kPlanes, Planes::stride_of(block_tiles_, kPanel)}));
    ring_ = own.take(Reader::floats(tiles_));
    if (gradient_) staged_ = of_block.take(product({block_strips_, tiles_.strip_floats()}));
    if (by_panels_) {
      u_ = own.take(filters_.panel_size());
    } else {
      if (!transformed_) u_ = shared.take(all_weights);
      if (gradient_) du_ = own.take(all_weights), parts_ = shared.take(product({blocks_.parts, filters_.size()}));
    }
  }

  void transform_strips(Reader& reader, Index first, Index count, Index tile, Planes v) const {
    for (Index strip = first; strip < first + count; ++strip, tile += tiles_.across) {
      const float* rows[F::kIn];
      reader.read(strip, rows);
      tiles_.transform_inputs(rows, tile, v);
    }
  }

  // Large maps: the weights are transformed once, and each block of tiles goes past them.
  void run_by_blocks(const Run& run) const {
    const float* u = transformed_ ? run[transformed_] : run.shared + u_;
    if (output_ && !transformed_)
      run.parallel(filters_.panels,
                   [&](Index panel, float*) { filters_.transform(run[weights_], panel, filters_.panel(u, panel)); });
    // With more threads than parts, each transforms a part's tiles again for a share of the jobs. No bit changes.
    const Split jobs(output_jobs() + (gradient_ ? filters_.panels : 0), run.threads / blocks_.parts);
    run.parallel(blocks_.parts * jobs.parts, [&](Index task, float* own) {
      const Index share = task % jobs.parts;
      run_blocks(run, task / jobs.parts, jobs.begin(share), jobs.end(share), jobs.parts == 1, u, own);
    });
    if (jobs.parts > 1 && !sink_->empty())
      run.parallel(blocks_.parts, [&](Index part, float* own) {
        Formula::Cursor sink(*sink_, run, own, part);
        for (Index block = blocks_.begin(part); block < blocks_.end(part); ++block)
          run_sink(sink, block * block_strips_);
      });
    sink_->finish(run);
    if (!gradient_) return;
    const Index size = filters_.size();
    const Split split(divide_up(size, kLanes), blocks_.parts * size / kLeastTask);
    run.parallel(split.parts, [&](Index share, float*) {
      for (Index i = split.begin(share) * kLanes; i < split.end(share) * kLanes; i += kLanes) {
        Vec total{};
        for (Index part = 0; part < blocks_.parts; ++part) total += load(run.shared + parts_ + part * size + i);
        store(run[gradient_] + i, total, size - i);
      }
    });
  }

  void run_sink(Formula::Cursor& sink, Index strip) const {
    const Index pixel = tiles_.first_written(strip);
    sink(pixel, tiles_.first_written(std::min(tiles_.strips, strip + block_strips_)) - pixel, nullptr, true);
  }

  // A job is a panel of the output or, after those, a panel of the weight gradient.
  Index output_jobs() const { return output_ ? filters_.panels : 0; }

  void run_blocks(const Run& run, Index part, Index first_job, Index end_job, bool all_jobs, const float* u,
                  float* own) const {
    const Index begin = blocks_.begin(part) * block_strips_;
    const Index end = std::min(tiles_.strips, blocks_.end(part) * block_strips_);
    Formula::Cursor source(source_, run, own);
    std::optional<Formula::Cursor> sink, activations;
    if (all_jobs) sink.emplace(*sink_, run, own, part);
    if (gradient_) activations.emplace(*activations_, run, own);
    const Epilogue::Bound epilogue(*epilogue_, run);
    Reader reader(tiles_, source, own + ring_, begin, first_job == 0 ? end : 0);
    const Planes v(own + v_, block_tiles_, filters_.depth), m(own + m_, block_tiles_, kPanel);

    for (Index first = begin; first < end; first += block_strips_) {
      const Index strips = std::min(block_strips_, end - first), tiles = strips * tiles_.across;
      Ahead ahead = next_block(run, epilogue, first + strips, std::min(end, first + strips + block_strips_));
      ahead.spread_over((end_job - first_job) * count_steps(kPlanes, tiles, filters_.from));
      transform_strips(reader, first, strips, 0, v);
      for (Index panel = first_job; panel < std::min(end_job, output_jobs()); ++panel) {
        const Planes weights = filters_.panel(u, panel);
        multiply_planes<false>(kPlanes, tiles, filters_.from, v, weights, m, false, weights, ahead);
        tiles_.store_outputs(first, strips, panel, m, run[output_], output_.pitch, epilogue);
      }
      if (sink) run_sink(*sink, first);
      if (end_job <= output_jobs()) continue;
      tiles_.stage_activations(*activations, first, strips, own + staged_);
      for (Index panel = std::max<Index>(0, first_job - output_jobs()); panel < end_job - output_jobs(); ++panel) {
        const Planes du = filters_.panel(own + du_, panel);
        tiles_.transform_activations(own + staged_, strips, panel, m);
        multiply_planes<true>(kPlanes, tiles, filters_.from, v, m, du, first > begin, du, ahead);
        if (first + strips == end) filters_.store_gradient(panel, du, run.shared + parts_ + part * filters_.size());
      }
    }
  }

  // The pixels that these strips will read and write.
  Ahead next_block(const Run& run, const Epilogue::Bound& epilogue, Index begin, Index end) const {
    Ahead ahead;
    const Index read = tiles_.first_read(begin), first = tiles_.first_written(begin);
    const Index pixels = tiles_.first_written(end) - first;
    if (output_) ahead.add(run[output_] + first * output_.pitch, pixels * output_.pitch);
    if (epilogue.addend(0)) ahead.add(epilogue.addend(first), pixels * filters_.to);
    sink_->prefetch(run, first, pixels, ahead);
    if (activations_) activations_->prefetch(run, first, pixels, ahead);
    source_.prefetch(run, read, tiles_.first_read(end) - read, ahead);
    return ahead;
  }

  // Small maps: all tiles are transformed once, and the weights and their gradient exist one panel at a time.
  void run_by_panels(const Run& run) const {
    const Index tiles = tiles_.strips * tiles_.across;
    const Planes v(run.shared + v_, block_tiles_, filters_.depth);
    float* staged = run.shared + staged_;
    const Split split(tiles_.strips, tiles * kPlanes * filters_.depth / (4 * kLeastTask));
    run.parallel(split.parts, [&](Index part, float* own) {
      const Index first = split.begin(part), count = split.end(part) - first;
      Formula::Cursor source(source_, run, own);
      Reader reader(tiles_, source, own + ring_, first, first + count);
      transform_strips(reader, first, count, first * tiles_.across, v);
      if (!gradient_) return;
      Formula::Cursor activations(*activations_, run, own);
      tiles_.stage_activations(activations, first, count, staged + first * tiles_.strip_floats());
    });
    // A panel has a task for its weight gradient and, if there are threads to spare, several for its outputs.
    const Split strips(tiles_.strips, run.threads / filters_.panels - bool(gradient_));
    const Index for_output = output_ ? strips.parts : 0, a_panel = for_output + bool(gradient_);
    run.parallel(filters_.panels * a_panel, [&](Index task, float* own) {
      const Index panel = task / a_panel, share = task % a_panel;
      if (share < for_output) return make_panel(run, panel, strips.begin(share), strips.end(share), v, own);
      const Planes m(own + m_, block_tiles_, kPanel), du = filters_.panel(own + u_, 0);
      Ahead nothing;
      tiles_.transform_activations(staged, tiles_.strips, panel, m);
      multiply_planes<true>(kPlanes, tiles, filters_.from, v, m, du, false, v, nothing);
      filters_.store_gradient(panel, du, run[gradient_]);
    });
    sink_->run_alone(run);
  }

  void make_panel(const Run& run, Index panel, Index first_strip, Index end_strip, Planes v, float* own) const {
    const Planes u = transformed_ ? filters_.panel(run[transformed_], panel) : filters_.panel(own + u_, 0);
    if (!transformed_) filters_.transform(run[weights_], panel, u);
    const Index first = first_strip * tiles_.across, start = first / 16 * 16;  // tiles lie in groups of 16
    Planes m(own + m_, block_tiles_, kPanel);
    Ahead nothing;
    v.data += start * filters_.depth;
    multiply_planes<false>(kPlanes, end_strip * tiles_.across - start, filters_.from, v, u, m, false,
                           transformed_ ? u : v, nothing);
    m.data += (first - start) * kPanel;
    tiles_.store_outputs(first_strip, end_strip - first_strip, panel, m, run[output_], output_.pitch,
                         {*epilogue_, run});
  }

  Window window_;
  Filters<F> filters_;
  Tiles<F> tiles_;
  Index pixels_;  // written
  Formula source_;
  std::optional<Formula> activations_, sink_;
  Buffer<const float> weights_, transformed_;
  Output output_;
  Buffer<float> gradient_;
  std::optional<Epilogue> epilogue_;

  bool by_panels_ = false;
  Index block_strips_ = 0, block_tiles_ = 0;
  Split blocks_;
  // Places in the work space. v: transformed tiles; u and du: transformed weights and their gradient; m: products.
  Index v_ = 0, u_ = 0, du_ = 0, m_ = 0, ring_ = 0, staged_ = 0, parts_ = 0;
};

Register<Winograd<F43>> f43("winograd_f43");
Register<Winograd<F23>> f23("winograd_f23");
Register<Winograd<F45>> f45("winograd_f45");
Register<Winograd<Map2>> map2("winograd_map2");
Register<TransformWeights<F43>> f43_weights("winograd_f43_weights");
Register<TransformWeights<F23>> f23_weights("winograd_f23_weights");
Register<TransformWeights<F45>> f45_weights("winograd_f45_weights");
Register<TransformWeights<Map2>> map2_weights("winograd_map2_weights");

}  // namespace
}  // namespace demitasse
