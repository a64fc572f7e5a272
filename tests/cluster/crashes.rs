//! Servers that crash, and servers that only exit for lack of peers.
