"""The pieces that show many batches: Live, Compare and Workspace."""
