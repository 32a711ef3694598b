<mujoco model="drone_altitude">
  <worldbody>
    <body name="drone">
      <joint name="altitude" type="slide" axis="0 0 1" damping="0.25"/>
      <geom type="box" size="0.15 0.15 0.04" mass="1.2"/>
    </body>
  </worldbody>
  <actuator>
    <general name="thrust" joint="altitude" ctrlrange="0 24" dyntype="filter" dynprm="0.06"/>
  </actuator>
</mujoco>
