// Writing a world's contacts into the fixed slots of an mjx.Data, as ../callback.py does.
#pragma once

#include <numeric>
#include <vector>

#include "fields.h"

namespace mjxsim {

// In the order of CONTACT_OUTPUTS in ../fields.py.
enum SlotField {
  kDist,
  kPos,
  kFrame,
  kMargin,
  kFriction,
  kSolref,
  kSolrefFriction,
  kSolimp,
  kGeom,
  kForce,
  kSlotFields
};

// The contact's rows of efc_force, less its adhesion, as mj_contactForce counts it. Returns how many there are.
inline int contact_rows(const mjModel* m, const mjData* d, const mjContact& contact, mjtNum* force) {
  if (contact.efc_address < 0) return 0;
  const bool pyramidal = mj_isPyramidal(m) && contact.dim > 1;
  const int rows = pyramidal ? 2 * (contact.dim - 1) : contact.dim;
  std::copy_n(d->efc_force + contact.efc_address, rows, force);
  const int along_normal = pyramidal ? rows : 1;
  for (int row = 0; row < along_normal; ++row) force[row] -= contact.adhesion / along_normal;
  return rows;
}

// Fills the slots, the deepest contact first. Returns whether one that carries force was left out.
inline bool write_contacts(const mjModel* m, const mjData* d, const std::vector<Array>& fields) {
  const int slots = fields[kDist].size;
  for (const Array& field : fields) fill(field, 0);
  fill(fields[kDist], 1);  // so that an empty slot does not touch
  fill(fields[kGeom], -1);

  std::vector<int> order(d->ncon);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return d->contact[a].dist < d->contact[b].dist; });

  bool left_out = false;
  for (int slot = 0; slot < d->ncon; ++slot) {
    mjContact& contact = d->contact[order[slot]];
    mjtNum force[10] = {};
    const int rows = contact_rows(m, d, contact, force);
    if (slot >= slots) {
      left_out |= !mju_isZero(force, rows);
      continue;
    }
    auto write = [&](SlotField field, auto* values) {
      const int64_t width = fields[field].size / slots;
      copy({values, width}, slice(fields[field], slot * width, width));
    };
    write(kDist, &contact.dist);
    write(kPos, contact.pos);
    write(kFrame, contact.frame);
    write(kMargin, &contact.includemargin);
    if (contact.dim > 1) write(kFriction, contact.friction);
    write(kSolref, contact.solref);
    write(kSolrefFriction, contact.solreffriction);
    write(kSolimp, contact.solimp);
    write(kGeom, contact.geom);
    write(kForce, force);
  }
  return left_out;
}

}  // namespace mjxsim
