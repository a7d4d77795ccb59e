"""Failover through etcd."""
