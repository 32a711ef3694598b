<mujoco model="geared_servo">
  <worldbody>
    <body name="turntable">
      <!-- The armature is the rotor's 1.2e-6 kg m^2 times the gear ratio squared. -->
      <joint name="table" axis="0 0 1" armature="0.00108" damping="0.001"/>
      <geom type="cylinder" size="0.08 0.003" mass="0.3"/>
    </body>
  </worldbody>
  <actuator>
    <!-- R = 5 ohm, k = 0.36 N m/A at the output shaft. -->
    <general name="volts" joint="table" ctrlrange="-12 12" gainprm="0.072" biastype="affine" biasprm="0 0 -0.02592"/>
  </actuator>
</mujoco>
