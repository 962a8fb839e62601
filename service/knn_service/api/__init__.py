"""HTTP. A request passes the `middleware`, becomes a `Call` (`context.request`), and reaches one of the `routes`.

The event loop only moves bytes and answers small predictions. All other work runs in a lane of `context.pools`.
"""
