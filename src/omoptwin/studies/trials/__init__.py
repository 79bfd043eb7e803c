"""Trial twins: what a trial would have shown in another population."""
