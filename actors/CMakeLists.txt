stagewise_part(stagewise_actors . cluster worker
  USES CAF::core CAF::io CAF::openssl OpenSSL::SSL PkgConfig::xxhash TBB::tbb Threads::Threads)
