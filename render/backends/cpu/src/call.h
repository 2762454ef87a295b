// The order of the buffers in the XLA call.
// Generated from render/backends/records.py by `python -m render.backends.headers`. Do not edit.
#pragma once

enum Input {
  kCorners,
  kAttributes,
  kSpheres,
  kLevels,
  kErrors,
  kTexels,
  kMips,
  kGeometry,
  kSh,
  kRank,
  kBounds,
  kGroups,
  kOwners,
  kCamera,
  kParts,
  kLights,
  kShadows,
  kWideShadows,
  kSites,
  kSky,
  kBehind,
  kInputs,
};

enum Output {
  kRgbImage,
  kColorImage,
  kDepthImage,
  kOwnerImage,
  kSurfaceImage,
  kOutputs,
};
