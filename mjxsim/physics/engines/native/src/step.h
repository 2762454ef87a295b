// Stepping one world with C MuJoCo. The result depends on that world's arrays alone, never on the world before it.
#pragma once

#include <cmath>
#include <csetjmp>
#include <cstdio>
#include <new>

#include "clock.h"
#include "contacts.h"
#include "own_model.h"

// MuJoCo's own bindings catch its errors through this. The public handler is one for the whole process.
extern "C" mjfLogHandler _mjPRIVATE_setTlsLogHandler(mjfLogHandler handler);

namespace mjxsim {

// What is the same for every world of a Sim.
struct Setup {
  mjModel* model;
  int keyframe;  // where a diverged world waits, or -1 for the model's defaults
  Names leaves, inputs, outputs;
};

// One world's part of each of the call's buffers.
struct World {
  Array was_diverged, old_remainder;
  std::vector<Array> leaves, inputs;
  Array diverged, overflow, remainder;
  std::vector<Array> contacts, outputs;
};

inline thread_local char last_error[1024];

// Runs calls to MuJoCo; false if one raised an error. Warnings are not printed, since mjData counts them.
// An error jumps out of `calls`, which must therefore hold nothing that has a destructor.
template <typename Calls>
bool succeeds(Calls calls) {
  static thread_local std::jmp_buf on_error;
  const mjfLogHandler previous = _mjPRIVATE_setTlsLogHandler([](const mjLogMessage* message) {
    if (message->level != mjLOG_ERROR) return;
    std::snprintf(last_error, sizeof last_error, "%s", message->subject);
    std::longjmp(on_error, 1);
  });
  if (setjmp(on_error)) {
    _mjPRIVATE_setTlsLogHandler(previous);
    return false;
  }
  calls();
  _mjPRIVATE_setTlsLogHandler(previous);
  return true;
}

// Undoes float32's rounding of a time, which would shift a delayed signal by a whole step.
inline double snap_to_timestep(double time, double timestep) {
  const double nearest = std::round(time / timestep) * timestep;
  return static_cast<float>(nearest) == time ? nearest : time;
}

inline bool is_finite(const std::vector<Array>& arrays) {
  for (const Array& array : arrays) {
    for (int64_t i = 0; i < array.size; ++i) {
      if (!std::isfinite(element(array, i))) return false;
    }
  }
  return true;
}

// The memory in which one thread steps one world after another.
class Worker {
 public:
  explicit Worker(const Setup& setup) : setup_(setup), model_(setup.model, setup.leaves) {
    if (!succeeds([&] { d_ = mj_makeData(setup.model); }) || !d_) throw std::bad_alloc();
    first_history_.assign(d_->history, d_->history + setup.model->nhistory);
    const Fields fields = data_fields(setup.model, d_);
    for (const std::string& name : setup.inputs) inputs_.push_back(fields.at(name));
    for (const std::string& name : setup.outputs) outputs_.push_back(fields.at(name));
  }
  ~Worker() { mj_deleteData(d_); }

  // Whether the world's arrays have the sizes that this model's have.
  bool fits(const World& world) const {
    auto same_sizes = [](const std::vector<Array>& a, const std::vector<Array>& b) {
      return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](auto& x, auto& y) { return x.size == y.size; });
    };
    return same_sizes(world.leaves, model_.leaves) && same_sizes(world.inputs, inputs_) &&
           same_sizes(world.outputs, outputs_) && world.remainder.size == model_.get()->nq;
  }

  // False if MuJoCo raised an error in a world that has not diverged. Its message is then in `last_error`.
  bool step(const World& world, int count) {
    const Untimed untimed;
    const mjModel* m = model_.get();
    const bool has_model = succeeds([&] { model_.load(world.leaves, d_); });
    const bool has_state = succeeds([&] { read_state(world); });
    const double end_time = d_->time + count * m->opt.timestep;

    const bool was_sound = !element(world.was_diverged, 0);
    const bool ran = was_sound && has_model && has_state && succeeds([&] { advance(count, end_time); });
    if (was_sound && !ran && !has_blown_up() && is_finite(world.leaves)) return false;
    const bool sound = ran && !has_blown_up();
    bool overflow = d_->warning[mjWARN_CONTACTFULL].number || d_->warning[mjWARN_CNSTRFULL].number;
    if (!sound) wait_at_start(has_model ? m : setup_.model, end_time);

    overflow |= write_contacts(m, d_, world.contacts);
    for (size_t i = 0; i < outputs_.size(); ++i) copy(outputs_[i], world.outputs[i]);
    write_remainder(world.remainder, sound);
    fill(world.diverged, !sound);
    fill(world.overflow, overflow);
    return true;
  }

 private:
  void read_state(const World& world) {
    const mjModel* m = setup_.model;
    mj_resetData(m, d_);
    for (size_t i = 0; i < inputs_.size(); ++i) copy(world.inputs[i], inputs_[i]);
    for (int i = 0; i < m->nq; ++i) d_->qpos[i] += element(world.old_remainder, i);
    d_->time = snap_to_timestep(d_->time, m->opt.timestep);
    for (int i = 0; i < m->nhistory; ++i) d_->history[i] = snap_to_timestep(d_->history[i], m->opt.timestep);
    for (int sensor = 0; sensor < m->nsensor; ++sensor) snap_tick(sensor);
  }

  // Puts a sensor's last tick just before its exact time, so that no rounding makes the next one late.
  void snap_tick(int sensor) {
    const mjModel* m = setup_.model;
    const double period = m->sensor_interval[2 * sensor];
    if (period <= 0) return;
    const double first = first_history_[m->sensor_historyadr[sensor]];
    double& tick = d_->history[m->sensor_historyadr[sensor]];
    tick = first + period * std::round((tick - first) / period) - 1e-6 * m->opt.timestep;
  }

  void advance(int count, double end_time) {
    const mjModel* m = model_.get();
    for (int i = 0; i < count && !has_blown_up(); ++i) mj_step(m, d_);
    mj_checkPos(m, d_);
    mj_checkVel(m, d_);
    d_->time = end_time;
    mj_forward(m, d_);
  }

  // MuJoCo restarts a world that blows up, and only its warning counters tell.
  bool has_blown_up() const {
    for (int warning : {mjWARN_BADQPOS, mjWARN_BADQVEL, mjWARN_BADQACC, mjWARN_BADCTRL}) {
      if (d_->warning[warning].number) return true;
    }
    return false;
  }

  // If the forces there cannot be computed either, the poses at least have been.
  void wait_at_start(const mjModel* m, double time) {
    succeeds([&] {
      mj_resetDataKeyframe(setup_.model, d_, setup_.keyframe);
      d_->time = time;
      mj_forward(m, d_);
    });
    if (!d_->efc_force) d_->ncon = 0;
  }

  // What rounding leaves out of qpos. The next step adds it back, so that a slow joint still moves.
  void write_remainder(const Array& remainder, bool sound) const {
    fill(remainder, 0);
    float* const* single = std::get_if<float*>(&remainder.data);
    if (!single || !sound) return;
    for (int i = 0; i < remainder.size; ++i) (*single)[i] = d_->qpos[i] - static_cast<float>(d_->qpos[i]);
  }

  const Setup& setup_;
  OwnModel model_;
  mjData* d_ = nullptr;
  std::vector<Array> inputs_, outputs_;
  std::vector<double> first_history_;
};

}  // namespace mjxsim
