"""Boards in a labgrid farm.

A `FarmTransport` starts a keeper: a process that queues for a place, relays its serial port, and
releases it when its standard input closes. Only the keeper imports labgrid and gRPC.
"""
