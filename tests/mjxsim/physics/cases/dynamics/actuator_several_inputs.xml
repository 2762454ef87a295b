<!-- An actuator with two inputs. -->
<mujoco>
  <worldbody>
    <body>
      <joint name="hinge" axis="0 1 0"/>
      <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.02"/>
    </body>
  </worldbody>
  <actuator>
    <pid joint="hinge" kp="10" kv="1" input="pos vel"/>
  </actuator>
  <keyframe>
    <key name="reach" ctrl="0.5 0.1"/>
  </keyframe>
</mujoco>
