"""What every package borrows: errors, memory checks, the cache, files, devices and the command line."""
