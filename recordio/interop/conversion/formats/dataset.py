def decoded(source, codec):
    return source
