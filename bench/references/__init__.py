"""Other renderers: references for our images (`brute_force`, `opengl`), and peers for our speed (`warp`, `gsplat`)."""
