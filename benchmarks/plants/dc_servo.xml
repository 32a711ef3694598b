<mujoco model="dc_servo">
  <worldbody>
    <body name="disc">
      <joint name="shaft" axis="0 0 1" armature="4e-6" damping="5e-6"/>
      <geom type="cylinder" size="0.03 0.005" mass="0.08"/>
    </body>
  </worldbody>
  <actuator>
    <!-- R = 4 ohm, k = 0.03 N m/A. -->
    <general name="volts" joint="shaft" ctrlrange="-12 12" gainprm="0.0075" biastype="affine" biasprm="0 0 -0.000225"/>
  </actuator>
</mujoco>
