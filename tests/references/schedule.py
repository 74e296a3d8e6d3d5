"""When each label of a log is learned, straight from the definition."""


def stamps(times, label_times, delay_rows=0, delay_time=0):
    """Return ("ask", row) and ("learn", row) in order. A label time of None never comes."""
    order, waiting = [], []
    for row, now in enumerate(times):
        for due, earlier in sorted(waiting):
            if due <= now and row - earlier > delay_rows:
                waiting.remove((due, earlier))
                order.append(("learn", earlier))
        order.append(("ask", row))
        if label_times[row] is not None:
            waiting.append((max(label_times[row], now + delay_time), row))
    return order + [("learn", row) for _, row in sorted(waiting)]
