"""Tools that the commands for scenes share: reports, pictures, placing scans, writing scenes, and the viewer."""
