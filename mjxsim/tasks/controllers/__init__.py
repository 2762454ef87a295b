"""Controllers, which turn velocities into the controls of an arm or a wheeled base."""
