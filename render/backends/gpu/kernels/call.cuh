// The argument of every kernel. types.cuh includes this, once it has defined Table and the elements.
// Generated from render/backends/records.py by `python -m render.backends.headers`. Do not edit.
#pragma once

constexpr int kTile = 16;
constexpr int kSpan = 256;

// One chunk of worlds.
struct Call {
  Table<const Meshlet> corners;
  Table<const float> attributes;
  Table<const Sphere> spheres;
  Table<const Level> levels;
  Table<const float> errors;
  Table<const Slot> slots;
  Table<const int> texels;
  Table<const Mips> mips;
  Table<const Cluster> geometry;
  Table<const float> sh;
  // the order of splats at one depth
  Table<const int> rank;
  Table<const float> bounds;
  Table<const float> groups;
  Table<const Owner> owners;
  Table<const Camera> camera;
  Table<const Part> parts;
  Table<const Light> lights;
  Table<const Camera> shadows;
  Table<const Camera> wide_shadows;
  Table<const Site> sites;
  Table<const Sky> sky;
  // no rows, or the inverse depths that triangles must lie behind
  Table<const float> behind;

  // Results. One that was not asked for has no rows.
  Table<unsigned char> rgb;
  Table<float> color;
  Table<float> depth;
  Table<int> owner;
  Table<float> surface;
  // how many clusters the view needs; more than `chosen.rows` is an overflow
  Table<int> wanted;

  // Scratch, which every chunk reuses.
  // an image for each coverage sample
  Table<Hit> hits;
  Table<Shaded> shaded;
  // inverse depths from each light
  Table<float> maps;
  // for the picture and each map: how many slots are in view, then those slots
  Table<int> drawn;
  // clusters in view
  Table<int> chosen;
  Table<ClusterMark> cluster_marks;
  // no rows, or the union of each kSpan cluster marks
  Table<ClusterMark> span_marks;
  Table<Mark> marks;
  Table<Ellipse> ellipses;
  // no rows, or one for each ellipse, of which only those of near splats are written
  Table<Cap> caps;

  Settings settings;
};
