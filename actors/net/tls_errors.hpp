#pragma once

/// Keeping one connection's TLS errors from being blamed on another.
///
/// OpenSSL queues errors by thread, and calls any operation that has to wait a failure while that
/// queue holds one. CAF serves all connections on one thread and never clears the queue, so a
/// connection that had failed would take a healthy one with it.
namespace stagewise::cluster {

/// From now on, each socket that this thread gives to OpenSSL clears the queue whenever it has to
/// wait, on whichever thread that is. The sockets of other threads are left alone.
void isolate_tls_errors();

}  // namespace stagewise::cluster
