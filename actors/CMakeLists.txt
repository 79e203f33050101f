stagewise_part(stagewise_actors threads request protocol admission runtime wire net cluster worker
  USES cereal::cereal CAF::core CAF::io CAF::openssl OpenSSL::SSL PkgConfig::xxhash TBB::tbb Threads::Threads)
