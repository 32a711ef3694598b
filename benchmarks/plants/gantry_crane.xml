<mujoco model="gantry_crane">
  <default>
    <geom contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <body name="trolley" pos="0 0 0.8">
      <joint name="trolley" type="slide" axis="1 0 0" range="-0.5 0.5" damping="2"/>
      <geom type="box" size="0.06 0.04 0.02" mass="1.1"/>
      <body name="payload">
        <joint name="sway" axis="0 1 0" damping="0.0005"/>
        <geom type="capsule" fromto="0 0 0 0 0 -0.5" size="0.001" mass="0.005"/>
        <geom type="sphere" pos="0 0 -0.5" size="0.021" mass="0.3"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor name="force" joint="trolley" ctrlrange="-10 10"/>
  </actuator>
</mujoco>
