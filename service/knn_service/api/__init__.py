"""HTTP. A request passes the `gate`, becomes a `call`, and reaches one of the `routes`.

The event loop only moves bytes and answers small predictions. All other work runs in one of the `lanes`.
"""
