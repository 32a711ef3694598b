<mujoco model="wheel_balancer">
  <worldbody>
    <body name="frame">
      <joint name="tilt" axis="0 1 0" damping="0.0002"/>
      <inertial pos="0 0 0.08" mass="0.35" diaginertia="0.0007 0.0008 0.0002"/>
      <body name="wheel" pos="0 0 0.12">
        <joint name="wheel" axis="0 1 0" damping="1e-5"/>
        <inertial pos="0 0 0" mass="0.12" diaginertia="0.00013 0.00025 0.00013"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <!-- R = 2.5 ohm, k = 0.035 N m/A. -->
    <general name="volts" joint="wheel" ctrlrange="-12 12" gainprm="0.014" biastype="affine" biasprm="0 0 -0.00049"/>
  </actuator>
</mujoco>
