//! Clients that speak TLS and log in.
