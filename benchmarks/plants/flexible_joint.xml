<mujoco model="flexible_joint">
  <default>
    <geom contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <body name="hub">
      <joint name="hub" axis="0 0 1" armature="0.0018" damping="0.004"/>
      <geom type="cylinder" size="0.04 0.01" mass="0.25"/>
      <body name="link" pos="0 0 0.02">
        <joint name="deflection" axis="0 0 1" stiffness="1.3" damping="0.002"/>
        <geom type="box" pos="0.15 0 0" size="0.15 0.012 0.003" mass="0.115"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <!-- R = 2.5 ohm, k = 0.45 N m/A at the hub. -->
    <general name="volts" joint="hub" ctrlrange="-10 10" gainprm="0.18" biastype="affine" biasprm="0 0 -0.081"/>
  </actuator>
</mujoco>
