"""Constants that define the picture. The compiled backends repeat those that their kernels need."""

# Splatting. The first six follow gsplat 1.5.3.
DILATION = 0.3  # px^2 added to the variance of every splat on screen
MIN_ALPHA = 1 / 255
MAX_ALPHA = 0.999
STOP = 1e-4  # a pixel stops, without the splat, when its transmittance would fall to this
FRUSTUM_MARGIN = 0.15  # the fraction of the image beyond its edge at which the projection's Jacobian is clamped
REACH = 3.33  # standard deviations at which an opaque splat falls under MIN_ALPHA
MAX_OPACITY = 128.0  # of a merged splat, whose flat top stands for a stack; it too ends at REACH
FAINT_CUT = 0.1  # a faint splat ends at this fraction of its own opacity, if that is under the quality's cut-off
# A splat is *near* when its standard deviation in depth is over this fraction of its depth. A flat projection smears
# such a splat, so its alpha is capped by its true peak along each ray: not at all here, and wholly at twice this.
NEAR = 0.1
MOST_GROWTH = 2.0  # of a merged splat's opacity, since the splats that it stands for hide each other

# The depth of splats.
SLOPE_DILATION = 1e-4  # px^2 added when finding a splat's slope in depth, which keeps an edge-on one finite
SLOPE_ROUNDING = 1e-6  # float32 cannot tell a determinant under this fraction of its diagonal's product from zero
FURTHEST = 0.125  # no pixel of a splat has less inverse depth than this fraction of its centre's
SURFACE = 0.5  # splats that bring transmittance down to this give a pixel its depth and site
# Their depth is the mean inverse depth over this stretch of transmittance, which floaters and leaks do not reach.
DEPTH_FROM = 0.75
DEPTH_TO = 0.25

# Triangles and shadows.
COINCIDENT = 1e-5  # triangles within this fraction of each other's depth count as one surface: the later geom shows
SUBPIXELS = 256.0  # OpenGL moves corners to a grid this much finer than the pixels, and so does lod=False
NORMAL_BIAS = 1.0  # shadow texels by which a point is lifted off its triangle
DEPTH_BIAS = 1.0  # shadow texels by which a point is moved towards the light
# A shadow is looked up at four points of a pixel, this offset from its centre turned by each right angle.
SHADOW_TAP = (0.375, 0.125)
SHADOW_SHARP = 1.25  # texels; the four draw together as a pixel narrows to this, since each is blurred over a texel
SHADOW_SLANT = 4.0  # the most that a slanted surface spreads them, as a change in depth over the pixel's width

HUGE = 1e30  # infinity that survives being multiplied by zero
