"""What a workspace holds: the ledger, the journal of work in flight, and the guard over both."""
