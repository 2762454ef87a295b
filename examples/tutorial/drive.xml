<mujoco model="drive">
  <include file="level.xml"/>
  <include file="colliders.xml"/>
</mujoco>
