"""What an AAR offers to apps, written so that equal meaning gives equal values."""
