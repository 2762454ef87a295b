<mujoco model="base">
  <!-- The robot of `navigate`: a round base 32 cm across on two wheels, with a gliding caster before and behind. -->
  <default>
    <geom contype="1" conaffinity="0" rgba="0.2 0.21 0.24 1"/>
    <joint axis="0 1 0" armature="0.005"/>
    <velocity kv="1" forcerange="-0.6 0.6"/>
    <default class="wheel">
      <geom type="sphere" size="0.04" mass="0.1"/>
    </default>
    <default class="caster">
      <geom type="sphere" size="0.018" mass="0.02" condim="1" priority="1"/>
    </default>
  </default>

  <worldbody>
    <body name="base" pos="0 0 0.04">
      <freejoint name="base"/>
      <geom name="shell" type="cylinder" size="0.16 0.035" pos="0 0 0.03" mass="4" rgba="0.93 0.93 0.91 1"/>
      <geom type="cylinder" size="0.13 0.003" pos="0 0 0.068" mass="0" contype="0" rgba="0.1 0.55 0.68 1"/>
      <geom name="mast" type="capsule" size="0.015" fromto="-0.03 0 0.07 -0.03 0 0.295" mass="0.1"/>
      <geom class="caster" pos="0.13 0 -0.021"/>
      <geom class="caster" pos="-0.13 0 -0.021"/>
      <camera name="head" pos="0 0 0.28" xyaxes="0 -1 0 0.26 0 0.97" fovy="75"/>
      <body name="left_wheel" pos="0 0.115 0">
        <joint name="left_wheel"/>
        <geom class="wheel"/>
      </body>
      <body name="right_wheel" pos="0 -0.115 0">
        <joint name="right_wheel"/>
        <geom class="wheel"/>
      </body>
    </body>
  </worldbody>

  <actuator>
    <velocity name="left_wheel" joint="left_wheel"/>
    <velocity name="right_wheel" joint="right_wheel"/>
  </actuator>
</mujoco>
