bytes_per_second: 20k
