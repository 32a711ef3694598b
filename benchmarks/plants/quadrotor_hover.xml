<mujoco model="quadrotor_hover">
  <default>
    <motor ctrlrange="0 5.5"/>
  </default>
  <worldbody>
    <body name="frame" pos="0 0 1.5">
      <freejoint name="frame"/>
      <inertial pos="0 0 0" mass="0.9" diaginertia="0.006 0.006 0.011"/>
      <site name="front_left" pos="0.11 0.11 0"/>
      <site name="front_right" pos="0.11 -0.11 0"/>
      <site name="rear_right" pos="-0.11 -0.11 0"/>
      <site name="rear_left" pos="-0.11 0.11 0"/>
    </body>
  </worldbody>
  <actuator>
    <!-- Each input is a thrust in N, with 0.015 N m of reaction torque per N. -->
    <motor name="front_left" site="front_left" gear="0 0 1 0 0 0.015"/>
    <motor name="front_right" site="front_right" gear="0 0 1 0 0 -0.015"/>
    <motor name="rear_right" site="rear_right" gear="0 0 1 0 0 0.015"/>
    <motor name="rear_left" site="rear_left" gear="0 0 1 0 0 -0.015"/>
  </actuator>
</mujoco>
