import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.channel.*;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.handler.codec.LengthFieldBasedFrameDecoder;
import io.netty.handler.ssl.*;
import io.netty.handler.timeout.IdleStateHandler;
import io.netty.util.concurrent.*;
import java.io.File;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import org.msgpack.core.*;
import org.msgpack.core.buffer.ArrayBufferInput;
import org.msgpack.value.*;

/**
 * The peer of tls.py: the same handler behind Netty's SslHandler. Prints the port that it got.
 *
 * <p>TlsPeer CERTIFICATE KEY inline|pool. With "pool", handlers run off the I/O thread, as ours do.
 */
public final class TlsPeer {
    private static final int BODY_AT = 14;

    /** Only one thread runs handlers, so all connections share it. */
    @ChannelHandler.Sharable
    private static final class Handler extends SimpleChannelInboundHandler<ByteBuf> {
        private final Value hum = ValueFactory.newString("hum");
        private final Value bat = ValueFactory.newString("bat");
        private final Value samples = ValueFactory.newString("samples");
        private final MessageUnpacker reader = MessagePack.newDefaultUnpacker(new byte[0]);
        private final MessageBufferPacker writer = MessagePack.newDefaultBufferPacker();

        @Override
        protected void channelRead0(ChannelHandlerContext context, ByteBuf frame) throws IOException {
            byte[] bytes = new byte[frame.readableBytes() - BODY_AT];
            frame.getBytes(BODY_AT, bytes);
            reader.reset(new ArrayBufferInput(bytes));
            Map<Value, Value> fields = reader.unpackValue().asMapValue().map();
            long total = number(fields.get(hum)) + number(fields.get(bat));
            for (Value each : fields.get(samples).asArrayValue()) total += number(each);

            writer.clear();
            writer.packMapHeader(2).packString("ok").packBoolean(true);
            writer.packString("sum").packLong(total);
            byte[] answer = writer.toByteArray();
            ByteBuf out = context.alloc().ioBuffer(BODY_AT + answer.length);
            out.writeBytes(frame, 0, BODY_AT).setByte(3, 0x02).setInt(6, 4 + answer.length);
            context.write(out.writeBytes(answer), context.voidPromise());
        }

        private static long number(Value value) {
            return value.asIntegerValue().toLong();
        }

        @Override
        public void channelReadComplete(ChannelHandlerContext context) {
            context.flush();
        }
    }

    public static void main(String[] arguments) throws Exception {
        SslContext tls = SslContextBuilder.forServer(new File(arguments[0]), new File(arguments[1]))
                .protocols("TLSv1.3").ciphers(List.of("TLS_AES_128_GCM_SHA256")).build();
        EventExecutorGroup pool = arguments[2].equals("pool") ? new DefaultEventExecutorGroup(1) : null;
        Handler handler = new Handler();
        Channel listener = new ServerBootstrap()
                .group(new NioEventLoopGroup(1), new NioEventLoopGroup(1))
                .channel(NioServerSocketChannel.class)
                .childOption(ChannelOption.TCP_NODELAY, true)
                .childHandler(new ChannelInitializer<Channel>() {
                    @Override
                    protected void initChannel(Channel channel) {
                        channel.pipeline().addLast(tls.newHandler(channel.alloc()),
                                new IdleStateHandler(960, 0, 0),
                                new LengthFieldBasedFrameDecoder(1 << 20, 6, 4));
                        channel.pipeline().addLast(pool, handler);
                    }
                })
                .bind("127.0.0.1", 0).sync().channel();
        System.out.println(((InetSocketAddress) listener.localAddress()).getPort());
    }
}
