"""Guards: detect when the state that a traced function captured has changed."""
