stagewise: 1
hosts:
  big: {count: 2, threads: 16, speed: 1.5, memory: 16 GiB, link: 10 Gbit/s, backends: [cpu]}
  small: {threads: 4, memory: 512 MiB, latency_ms: 0.5}
caller: {link: 100 MB/s}
