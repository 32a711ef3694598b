<mujoco model="conveyor_speed">
  <worldbody>
    <body name="roller">
      <!-- The armature includes the rotor, the belt and a 6 kg load. -->
      <joint name="roller" axis="0 1 0" armature="0.028" damping="0.01"/>
      <geom type="cylinder" fromto="0 -0.15 0 0 0.15 0" size="0.04" mass="2.5"/>
    </body>
  </worldbody>
  <actuator>
    <!-- R = 3 ohm, k = 0.9 N m/A at the roller. -->
    <general name="volts" joint="roller" ctrlrange="-24 24" gainprm="0.3" biastype="affine" biasprm="0 0 -0.27"/>
  </actuator>
</mujoco>
